import math

import numpy as np
import pytest

from minmax_agent.bounds.sequences.dual import dual_value
from minmax_agent.bounds.sequences.program import Program, Rows
from minmax_agent.bounds.sequences.trust_region import regions
from minmax_agent.claims.consistency import checked_premises
from tests.systems import RandomSystem


@pytest.mark.parametrize("seed", range(10))
def test_any_multipliers_give_a_bound(seed):
    system = RandomSystem(seed)
    premises = checked_premises(system.batch(40), system.lipschitz())
    start, actions = system.states(1)[0], np.array([0, 1, 0])
    program = Program(premises, start, regions(premises, start, actions), 1.0)
    program.seed()
    rows, truth = program.rows(), system.true_return(start, actions)
    for size in (0, 1e-3, 1, 1e8, 1e17, math.inf, math.nan):
        multipliers = size * system.rng.normal(size=len(rows.slacks))
        value = dual_value(rows, multipliers, program.costs(1), program.fixed)
        assert program.centre + program.span * value <= truth
        assert math.isfinite(value) == math.isfinite(size)


@pytest.mark.parametrize("size", 10.0 ** np.arange(0, 20))
def test_huge_multipliers_that_cancel_cannot_raise_the_value(size):
    """(w − p)² ≤ (w − p)², written in three scalings, allows every w from −1 to 1."""
    form = np.array([[-0.3, 0.7]])
    outcomes = np.vstack([form, 0 * form, 0 * form])
    causes = np.vstack([0 * form, 2 * form, form / 2])
    rows = Rows(outcomes, causes, np.zeros(3), np.zeros(3, bool))
    multipliers = size * np.array([1, 1 / 8, 2])
    assert -math.inf < dual_value(rows, multipliers, np.ones(1), 1) <= -1
