import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz, MinMaxAgent, read_batch
from minmax_agent.data.rounding import column_rounding

SINGLE = np.finfo(np.float32).eps
FORMS = ["{!s}", "{:g}", "{:.3g}", "{:.2e}", "{:.2f}", "{:f}", "{:.8f}", "{:.9g}", "{:.18e}"]


def error(values):
    absolute, relative = column_rounding(values)
    return absolute + relative * np.abs(values).max()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", FORMS)
def test_the_error_covers_what_printing_lost_and_little_more(form, dtype):
    for seed, size in enumerate([0.3, 1.0, 12.0, 4000.0]):
        rng = np.random.default_rng(seed)
        for true in (rng.uniform(-size, size, 3000), size * np.exp(-rng.uniform(0, 9, 3000))):
            read = np.array([float(form.format(value)) for value in true.astype(dtype)])
            lost = np.abs(read - true)
            assert lost.max() <= error(read) + 1e-15 * size <= 12 * lost.max() + 2e-7 * size
            assert lost[:9].max() <= error(read[:9]) + 1e-15 * size or not (read[:9] % 1).any()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.5, 0.125], 0.0005),
        ([0.125, 12.5], 0.05),
        ([-0.1, 100], 0.05),
        ([3, 123456789, np.nan], 0),
        ([1 / 3, 0.1], 0),
        ([0.123456, 1.23457e6], 5),
        (np.float32([0.123, 0.456]), 0.0005),
        (np.float32([0.123, 0.456]).tolist(), 0.0005),
        (np.float32(np.random.default_rng(0).normal(size=999)), 0),
        (np.float32(np.random.default_rng(0).normal(size=999)).tolist(), 0),
    ],
)
def test_decimals_are_rounded_at_their_last_digit(values, expected):
    column = values if isinstance(values, np.ndarray) else np.array(values, dtype=float)
    assert column_rounding(column)[0] == pytest.approx(expected)


@pytest.mark.parametrize("finer", [6, 17])
def test_the_coarser_of_two_joined_logs_counts(finer):
    first, second = np.random.default_rng(0).normal(size=(2, 5000))
    assert column_rounding(np.append(first.round(finer), second.round(2)))[0] == 0.005


@pytest.mark.parametrize("rows", [slice(30), slice(1, None, 2), slice(7, None, 997)])
@pytest.mark.parametrize("finer", [7, 17])
def test_a_few_coarse_rows_count_wherever_they_are(rows, finer):
    values = np.random.default_rng(0).normal(size=100_000).round(finer)
    values[rows] = values[rows].round(2)
    assert column_rounding(values)[0] == 0.005


def test_two_formats_show_in_a_dozen_rows():
    first, second = np.random.default_rng(0).normal(size=(2, 6))
    assert column_rounding(np.append(first.round(6), second.round(2)))[0] == 0.005


def test_formats_one_decimal_apart_are_told_from_one_format():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=rng.integers(200, 9000)).clip(-1.2, 1.5).round(3)
        assert column_rounding(values)[0] == column_rounding(values.repeat(9))[0] == 0.0005
        values[::2] = values[::2].round(2)
        assert column_rounding(values)[0] == 0.005


@pytest.mark.parametrize("stored", [float, np.float32, lambda value: float(str(value))])
def test_a_float16_that_was_widened_or_printed_keeps_its_error(stored):
    true = np.random.default_rng(0).normal(size=300)
    read = np.array([stored(value) for value in true.astype(np.float16)])
    assert np.abs(read - true).max() <= error(read) < 0.01
    assert error(np.arange(300) / 64) < 1e-5


@pytest.mark.parametrize(("state", "expected"), [("0.372", 0.0005), ("3.000", 0), ("0.37", 0)])
def test_a_whole_column_is_rounded_if_it_is_printed_like_the_states(tmp_path, state, expected):
    (tmp_path / "log.csv").write_text(f"obs,action,reward,terminated\n{state},0,1.000,1\n")
    assert read_batch(tmp_path / "log.csv").rounding.rewards == expected


def test_one_rare_float32_among_whole_numbers_is_seen():
    rewards = np.zeros(100_000)
    rewards[777] = np.float32(1 / 3)
    assert column_rounding(rewards) == (0, SINGLE)


def test_each_column_of_a_file_has_its_own_error(tmp_path):
    (tmp_path / "log.csv").write_text(
        "obs_0,obs_1,obs_2,action_0,action_1,reward,terminated\n"
        "0.25,7,1.23e+07,0.5,0.125,0.1000,0\n0.75,9,4.56e+07,0.7,0.375,0.1000,1\n"
    )
    rounding = read_batch(tmp_path / "log.csv").rounding
    np.testing.assert_allclose(np.hstack(rounding), [5e-3, 0, 5e4, 5e-5, 5e-2, 5e-4], rtol=1e-9)
    assert not np.hstack(read_batch(tmp_path / "log.csv", exact=True).rounding).any()


def test_a_rounded_log_of_an_unstable_system_proves_no_more_than_is_earned():
    states = 0.1004 * 2.0 ** np.arange(9) - 0.1 * (2.0 ** np.arange(9) - 1)
    printed = {"obs": np.full(1, 0.1), "action": [0], "reward": [-0.1], "next_obs": [0.1]}
    for exact in (False, True):  # x' = 2x - 0.1 earns -x, and the log's 0.1 was really 0.1004
        agent = MinMaxAgent(9, Lipschitz(2, 1)).fit(Batch.from_frame(printed, exact=exact))
        assert (agent.plan([0.1]).lower <= -states.sum()) != exact
