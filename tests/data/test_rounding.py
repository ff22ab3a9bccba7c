import numpy as np
import pytest

from minmax_agent.data.rounding import apparent_rounding


@pytest.mark.parametrize("size", [0.3, 1.0, 4000.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", ["{!s}", "{:g}", "{:f}", "{:.8f}", "{:.9g}", "{:.18e}"])
def test_the_precision_covers_what_printing_lost(form, dtype, size):
    true = np.random.default_rng(0).uniform(-size, size, 3000)
    read = np.array([float(form.format(value)) for value in true.astype(dtype)])
    lost, given = np.abs(read - true).max(), apparent_rounding(read) * np.abs(read).max()
    assert lost <= given + 1e-15 * size
    assert given < 1e-5 * size


@pytest.mark.parametrize(
    "values", [[0.1, 0.35, 1.20552], [0.5, 0.125], [123456789.0], [1 / 3, 0.1], [np.nan, 0.0]]
)
def test_typed_and_full_numbers_are_exact(values):
    assert apparent_rounding(np.array(values)) == 0


def test_one_rare_float32_among_whole_numbers_is_seen():
    rewards = np.zeros(100_000)
    rewards[777] = np.float32(0.1)
    assert apparent_rounding(rewards) == np.finfo(np.float32).eps
