import copy

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from minmax_agent import Batch, read_batch
from minmax_agent.data.spaces import unstack

GRID = spaces.Box(-1, 1, (2, 2))
OBSERVATIONS = [
    GRID,
    spaces.Discrete(4, start=-1),
    spaces.MultiDiscrete([3, 4], start=[1, 0]),
    spaces.MultiBinary(3),
    spaces.Tuple([spaces.Discrete(5)] * 3),
    spaces.Dict([("z", GRID), ("a", spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]))]),
]
ACTIONS = [
    spaces.Box(-2, 2, (1,)),
    spaces.Box(0, 0.1, (2, 2)),
    spaces.Discrete(3, start=5),
    spaces.MultiDiscrete([[2, 3]]),
    spaces.MultiBinary(2),
]


def draws(space, count=3):
    space.seed(count)
    return [space.sample() for _ in range(count)]


def stacked(space, values):
    return concatenate(space, values, create_empty_array(space, len(values)))


def chain(actions, **options):
    states = np.arange(len(actions), dtype=float)
    return Batch(states, actions, states, states + 1, **options)


def saved(batch, folder):
    batch.save(folder / "batch.npz")
    return read_batch(folder / "batch.npz")


@pytest.mark.parametrize("space", OBSERVATIONS, ids=str)
def test_observations_flatten_and_return(space, tmp_path):
    values = draws(space)
    stack = stacked(space, values)
    batch = saved(Batch(values, [0, 1, 0], [0, 0, 0], stack, observation_space=space), tmp_path)
    assert repr(batch.observation_space) == repr(space)
    np.testing.assert_array_equal(batch.observations, batch.next_observations)
    np.testing.assert_equal(batch.to_observations(batch.observations), stack)
    np.testing.assert_equal(unstack(stack), values)
    np.testing.assert_equal(batch.to_states(stack), (batch.observations, False))
    np.testing.assert_equal(batch.to_states(values[1]), (batch.observations[1:2], True))
    assert batch.to_states(stacked(space, values[:1]))[1] is False
    assert (batch[:1] + batch[1:]).observation_space == space


def test_parts_go_in_the_order_of_the_space_and_keep_their_precision():
    space = spaces.Dict([("z", spaces.Box(0, 1)), ("a", spaces.Discrete(9))])
    value = {"a": np.array([7]), "z": np.float32([[0.5]])}
    batch = Batch(value, [0], [0], value, observation_space=space)
    assert batch.observations.tolist() == [[0.5, 7]]
    assert batch.discrete_coordinates.tolist() == [False, True]
    assert batch.precision[0] == np.finfo(np.float32).eps
    with pytest.raises(ValueError, match="in row 0, which lies outside"):
        Batch([[7, 0.5]], [0], [0], value, observation_space=space)


@pytest.mark.parametrize("space", ACTIONS, ids=str)
def test_actions_return_as_the_environment_takes_them(space, tmp_path):
    actions = draws(space, 20)
    batch = saved(chain(actions, action_space=space), tmp_path)
    assert batch.continuous == isinstance(space, spaces.Box)
    choices = batch.actions if batch.continuous else batch.action_indices
    np.testing.assert_array_equal(batch.to_choices(np.array(actions)), choices)
    np.testing.assert_array_equal(batch.to_actions(choices), actions)
    assert all(action in space for action in batch.to_actions(choices * (1 + 9 * batch.continuous)))
    assert (batch[:3] + batch[3:]).action_space == space


@pytest.mark.parametrize("space", [spaces.Box(0, 1, (2,)), spaces.MultiBinary(2)], ids=str)
@pytest.mark.parametrize("bad", [[0, 2], [0, np.nan], [0], [0, 1, 1]], ids=str)
def test_a_bad_action_names_its_row(space, bad):
    with pytest.raises(ValueError, match="row 2"):
        chain([[0, 1], [1, 1], bad, [0, 0]], action_space=space)


def test_floats_that_hardly_repeat_span_a_box():
    values = np.random.default_rng(0).random(200)
    batch = chain(values)
    np.testing.assert_array_equal(batch.action_bounds, [[values.min()], [values.max()]])
    assert batch[:2].action_space == batch.action_space
    assert (batch + chain(values + 1) + chain([-3.0])).action_bounds == (-3, values.max() + 1)
    with pytest.raises(ValueError, match="needs finitely many actions"):
        _ = batch.labels
    assert chain(values.round(1)).labels.shape == (11,)


def test_the_coarsest_rounding_is_kept(tmp_path):
    first = chain([[0.5, 1], [1, 2]], rounding=(0.5, 0.0, [0.1, 0.0]))
    second = chain([[0.5, 1], [1, 2]], rounding=(0.1, 0.2, [0.0, 0.3]))
    joined = copy.deepcopy(saved(first + second, tmp_path)[:1])
    np.testing.assert_equal(tuple(joined.rounding), ([0.5], 0.2, [0.1, 0.3]))
    assert not joined.rounding.states.flags.writeable
    np.testing.assert_equal(tuple(chain([0, 1]).rounding), ([0], 0, []))


def test_masks_over_the_whole_space_survive_slices_joins_and_files(tmp_path):
    masks = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], dtype=bool)
    batch = chain([0, 2, 3], action_masks=masks, action_probabilities=[0.2, 0.5, 1])
    batch = saved(batch[:1] + batch[1:], tmp_path)
    np.testing.assert_array_equal(batch.action_masks, masks[:, [0, 2, 3]])
    assert batch.next_action_masks.tolist() == [[0, 1, 0], [1, 0, 1], [1, 1, 1]]
    assert batch.action_probabilities.tolist() == [0.2, 0.5, 1]
    assert (batch + chain([1])).action_masks.tolist() == [*masks.tolist(), [1] * 4]


def test_a_mask_per_coordinate_allows_each_combination():
    space = spaces.MultiDiscrete([2, 2])
    batch = chain([[0, 0], [0, 1], [1, 0], [1, 1]], action_space=space)
    assert batch.to_allowed([1, 1, 0, 1]).tolist() == [False, True, False, True]


@pytest.mark.parametrize(("parts", "sizes"), [(0.8, [80, 20]), (4, [25] * 4), (0.001, [5, 95])])
def test_a_split_keeps_episodes_whole(parts, sizes):
    batch = chain(np.zeros(100), terminated=np.arange(100) % 5 == 4)
    found = batch.split(parts, seed=3)
    assert list(map(len, found)) == sizes
    assert sorted(Batch.concatenate(found).rewards) == list(range(100))
    assert all(5 * part.episode_starts.sum() == len(part) for part in found)
    assert batch.split(parts, seed=4)[0].rewards.tolist() != found[0].rewards.tolist()
    with pytest.raises(ValueError, match="20 episodes, too few"):
        batch.split(21)
