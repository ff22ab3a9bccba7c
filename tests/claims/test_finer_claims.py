import re

import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz
from minmax_agent.claims.consistency import checked_premises


def walk(next_states, terminated, dtype=float):
    moved = np.array(next_states, dtype=dtype)[:, None]
    return Batch(
        np.nan_to_num(moved) - dtype(0.5), [0] * len(moved), [1] * len(moved), moved, terminated
    )


def boxed(**claims):
    return Lipschitz(1, 0, continues_in=(-1, 1.1), **claims)


def test_a_batch_that_fits_the_box_passes():
    batch = walk([0.2, 1.1, 1.3, np.nan], [False, False, True, True])
    assert checked_premises(batch, boxed()).terminated.sum() == 2


def test_float32_may_round_a_state_past_the_edge():
    batch = walk([0.2, 1.1], [False, False], np.float32)
    assert float(batch.next_observations[1, 0]) > 1.1
    assert checked_premises(batch, boxed()).state_error > 0


@pytest.mark.parametrize(
    ("state", "ended", "words"),
    [(1.2, False, "Row 1 is not terminated.*outside"), (1.0, True, "Row 1 is terminated.*inside")],
)
def test_a_row_on_the_wrong_side_is_refused_with_an_error_that_would_pass(state, ended, words):
    batch = walk([0.2, state], [False, ended])
    with pytest.raises(ValueError, match=words) as refusal:
        checked_premises(batch, boxed(scale=0.5))
    needed = float(re.search(r"state_error=([\d.]+)", str(refusal.value))[1])
    assert needed == pytest.approx(0.2, rel=1e-4)
    checked_premises(batch, boxed(scale=0.5, state_error=needed))


def test_nothing_ends_in_a_box_without_edges():
    with pytest.raises(ValueError, match="Row 0 is terminated"):
        checked_premises(walk([np.nan], [True]), Lipschitz(1, 0, continues_in=(-np.inf, np.inf)))


def sheared(count):
    states = np.random.default_rng(0).uniform(-1, 1, (count, 2)) * [1, 100]
    drifts = np.column_stack([0.003 * states[:, 1], 5 * np.sin(states[:, 0])])
    return Batch(states, np.zeros(count, int), np.zeros(count), states + drifts)


@pytest.mark.parametrize("count", [300, 20_000])
@pytest.mark.parametrize("scale", [None, (1, 100)])
def test_slopes_are_in_the_users_units_whatever_the_scale(count, scale):
    batch = sheared(count)
    checked_premises(batch, Lipschitz(10, 0, scale=scale, slopes=[[0, 0.003], [5, 0]]))
    for row, slopes in enumerate(([[0, 0.0029], [5, 0]], [[0, 0.003], [4.9, 0]])):
        with pytest.raises(ValueError, match=rf"contradict slopes\[{row}\]"):
            checked_premises(batch, Lipschitz(10, 0, scale=scale, slopes=slopes))


def test_the_state_error_that_a_refusal_names_would_pass():
    batch, slopes = sheared(300), [[0, 0.003], [0, 0]]
    with pytest.raises(ValueError, match="slopes") as refusal:
        checked_premises(batch, Lipschitz(10, 0, slopes=slopes))
    needed = float(re.search(r"state_error=([\d.]+)", str(refusal.value))[1])
    checked_premises(batch, Lipschitz(10, 0, slopes=slopes, state_error=needed))
    with pytest.raises(ValueError, match="slopes"):
        checked_premises(batch, Lipschitz(10, 0, slopes=slopes, state_error=0.99 * needed))
