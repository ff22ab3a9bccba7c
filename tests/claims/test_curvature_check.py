import re

import gymnasium as gym
import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz
from minmax_agent.claims.consistency import checked_premises
from minmax_agent.errors import OptionError

# y = (x₀ + u·x₁ / 2, x₁ + x₀²) and r = −x₁² bend by exactly these amounts everywhere.
CURVATURE = np.zeros((2, 3, 3))
CURVATURE[0, 1, 2] = CURVATURE[0, 2, 1] = 0.5
CURVATURE[1, 0, 0] = 2.0
OF_REWARD = np.diag([0.0, 2.0, 0.0])


def columns(count, box, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (count, 2))
    u = rng.uniform(-1, 1, count) if box else rng.integers(2, size=count)
    y = np.column_stack([x[:, 0] + u * x[:, 1] / 2, x[:, 1] + x[:, 0] ** 2])
    return [x, u[:, None] if box else u, -(x[:, 1] ** 2), y]


def check(parts, curvature=CURVATURE, of_reward=OF_REWARD, **claims):
    box = parts[1].ndim == 2
    space, p = (gym.spaces.Box(-1, 1, (1,), np.float64), 3) if box else (None, 2)
    tables = {"curvature": curvature, "reward_curvature": of_reward}
    tables = {name: table[..., :p, :p] for name, table in tables.items() if table is not None}
    return checked_premises(Batch(*parts, action_space=space), Lipschitz(**tables, **claims))


def rows_named(error):
    return [int(row) for row in re.findall(r"\d+", re.search(r"Rows? (.*), tested", str(error))[1])]


@pytest.mark.parametrize("box", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_claims_with_no_slack_pass_at_the_edge_of_their_errors(box, seed):
    x, u, r, y = exact = columns(90, box, seed)
    assert check(exact).checked_all_pairs
    check([x.astype(np.float32), u, r.astype(np.float16), y.astype(np.float32)])
    signs = np.random.default_rng(seed).choice([-1, 1], (3, *x.shape))
    noisy = [x + signs[0] * 0.007, u, r + signs[1, :, 0] * 0.02, y + signs[2] * 0.007]
    check(noisy, state_error=0.01, reward_error=0.02)
    with pytest.raises(OptionError, match="contradict curvature"):
        check(noisy, reward_error=1.0)


@pytest.mark.parametrize(
    ("box", "entry", "factor"),
    [
        (True, (1, 0, 0), 0.9),
        (False, (1, 0, 0), 0.9),
        (True, (0, 1, 2), 0.4),
        (True, (2, 1, 1), 0.9),
    ],
)
def test_a_contradiction_names_the_entry_and_rows_that_suffice(box, entry, factor):
    (i, j, k), tables = entry, np.array([*CURVATURE, OF_REWARD])
    tables[i, j, k] = tables[i, k, j] = factor * tables[i, j, k]
    name = "reward_curvature" if i == 2 else f"curvature[{i}]"
    parts = columns(1_500, box)
    with pytest.raises(OptionError, match=re.escape(f"contradict {name}[{j}][{k}]=")) as caught:
        check(parts, tables[:2], tables[2])
    rows = rows_named(caught.value)
    assert 3 <= len(rows) <= 8
    assert box or len(set(parts[1][rows])) == 1
    with pytest.raises(OptionError, match="contradict"):
        check([part[rows] for part in parts], tables[:2], tables[2])


@pytest.mark.parametrize("coordinate", [0, 1])
def test_one_wrong_row_among_many_is_named_by_its_place_in_the_log(coordinate):
    parts = columns(5_000, box=False)
    parts[0][:100] += 5  # outside holds_in, so no evidence
    parts[3][4321, coordinate] += 0.01
    with pytest.raises(OptionError, match=rf"curvature\[{coordinate}\]") as caught:
        check(parts, holds_in=((-1, -1), (1, 1)))
    assert 4321 in rows_named(caught.value)


def test_a_sampled_check_says_so_and_either_claim_is_checked_alone():
    parts = columns(300, box=True)
    assert not check(parts).checked_all_pairs
    assert check(parts, check_all_pairs=True).checked_all_pairs
    with pytest.raises(OptionError, match="contradict reward_curvature"):
        check(parts, None, OF_REWARD / 2)
    with pytest.raises(OptionError, match="contradict curvature"):
        check(parts, CURVATURE / 2, None)


def test_slopes_are_checked_for_box_actions():
    parts = columns(500, box=True)
    check(parts, slopes=[[0, 0.5], [2, 0]])
    with pytest.raises(OptionError, match=r"contradict slopes\[1\]"):
        check(parts, slopes=[[0, 0.5], [1, 0]])
    with pytest.raises(OptionError, match=r"contradict reward\. "):
        check(parts, reward=1.0)
