import numpy as np
import pytest

from minmax_agent.models.units import Transitions
from minmax_agent.planning.continuous.drift import needed_columns


@pytest.mark.parametrize(("steers", "pays"), [(0, 0), (1, 0), (0, 1)])
def test_a_clock_is_dropped_unless_actions_or_rewards_follow_it(steers, pays):
    rng = np.random.default_rng(0)
    speeds, clocks, noise = rng.uniform(-1, 1, (3, 2000))
    actions = 0.3 * noise - 0.3 * speeds + 0.4 * steers * clocks
    logged = Transitions(
        np.column_stack([speeds, clocks]),
        actions[:, None],
        speeds + pays * clocks,
        np.column_stack([speeds + 0.2 * actions, clocks + 0.01]),
        np.zeros(2000, dtype=bool),
    )
    kept = needed_columns(logged, np.arange(2000) < 500, 0)
    assert kept.tolist() == [True, bool(steers or pays)]
