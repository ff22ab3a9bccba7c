import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, bound_return


def test_a_sampled_check_says_so_and_a_full_one_finds_what_it_missed():
    # Only rows 0 and 1 conflict, 4 apart and then 4.2. Three crowds keep them apart in any tree.
    sides = np.resize([-1.0, 1.0, 0.0], (5000, 1))
    states = np.random.default_rng(0).uniform(-1, 1, (5000, 2)) + sides * [4, 0]
    states[2::3, 1] += 4
    states[:2], moved = [[-2, 0], [2, 0]], sides * [2.1, 0]
    batch = Batch(states, np.zeros(5000), np.zeros(5000), moved)
    bounds = bound_return(batch, [0, 1], [0], Lipschitz(1, 0))
    plan = MinMaxAgent(1, Lipschitz(1, 0)).fit(batch).plan([0, 1])
    for result in (bounds, plan):
        assert not result.checked_all_pairs
        assert "on a sample" in str(result)
    with pytest.raises(ValueError, match="Rows 0 and 1"):
        bound_return(batch, [0, 1], [0], Lipschitz(1, 0, check_all_pairs=True))
    whole = bound_return(batch, [0, 1], [0], Lipschitz(1.1, 0, check_all_pairs=True))
    assert whole.checked_all_pairs
    assert bound_return(batch[:100], [0, 1], [0], Lipschitz(1.1, 0)).checked_all_pairs
