import numpy as np
import pytest

from minmax_agent.models.neighbourhoods import Neighbourhoods


def plain_rows(keys, query, size):
    distances = np.linalg.norm(keys - query, axis=1)
    return np.flatnonzero(distances <= np.sort(distances)[min(size, len(keys)) - 1])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [3, 300])
def test_means_and_draws_are_those_of_the_nearest_rows_with_all_their_ties(seed, rows):
    rng = np.random.default_rng(seed)
    keys = rng.normal(size=(60, 2))[np.minimum(rng.geometric(0.05, rows), 59)]
    values = rng.normal(size=(rows, 2))
    neighbourhoods = Neighbourhoods(keys, values, 8)
    for query in rng.normal(size=(20, 2)):
        own = values[plain_rows(keys, query, 8)]
        near = neighbourhoods.around(np.tile(query, (len(own), 1)))
        assert np.allclose(neighbourhoods.mean(*near), own.mean(axis=0))
        drawn = neighbourhoods.draw(*near, (np.arange(len(own)) + 0.5) / len(own))
        assert sorted(drawn.tolist()) == sorted(own.tolist())


@pytest.mark.parametrize("keys", [np.zeros((8, 1)), np.arange(8.0)[:, None]])
def test_a_greater_draw_gives_a_greater_value(keys):
    values = np.random.default_rng(0).permutation(8)[:, None]
    neighbourhoods = Neighbourhoods(keys, values, 8)
    drawn = neighbourhoods.draw(*neighbourhoods.around(np.zeros((8, 1))), np.arange(8) / 8)
    assert drawn[:, 0].tolist() == list(range(8))
