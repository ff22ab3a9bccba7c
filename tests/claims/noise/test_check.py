import numpy as np
import pytest

from minmax_agent import Batch, Lipschitz
from minmax_agent.claims.consistency import checked_premises
from minmax_agent.errors import OptionError
from tests.noisy import NoisyLine

KINDS = ("dynamics", "slopes", "curvature")


def test_true_claims_pass():
    for seed in range(60):
        system, limit = NoisyLine(seed, flat=seed % 5 == 0), 0.4 if seed % 4 == 0 else 3
        batch = system.batch((20, 200, 2000)[seed // 20], seed % 2, limit)
        claims = system.claims(KINDS[seed % 3], continues_in=(-limit, limit))
        assert checked_premises(batch, claims).lipschitz == claims


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("factor", "words"), [(0.7, "more than noise"), (1.4, "too little")])
def test_a_wrong_deviation_is_refused_unless_it_is_tolerated(kind, factor, words):
    system = NoisyLine(0)
    batch, noise = system.batch(3000, False), factor * system.sigma
    with pytest.raises(OptionError, match=words):
        checked_premises(batch, system.claims(kind, noise=noise))
    checked_premises(batch, system.claims(kind, noise=noise, noise_tolerance=0.5))


def test_slopes_that_are_too_small_show_through_the_noise():
    system = NoisyLine(0)
    with pytest.raises(OptionError, match="more than noise and slopes"):
        checked_premises(system.batch(3000, False), system.claims("slopes", slopes=[[0.05]]))


def test_a_wild_row_is_named():
    system = NoisyLine(0)
    batch = system.batch(3000, False)
    moved = batch.next_observations.copy()
    moved[17] += 15 * system.sigma
    wild = Batch(batch.observations, batch.actions, batch.rewards, moved)
    with pytest.raises(OptionError, match="near row 17"):
        checked_premises(wild, system.claims("slopes"))


def test_copied_rows_are_refused_and_repeated_trials_are_not():
    system = NoisyLine(0)
    batch = system.batch(300, False)
    with pytest.raises(OptionError, match="300 pairs of rows have the same"):
        checked_premises(batch + batch, system.claims("slopes"))
    moved = np.random.default_rng(0).normal(0, 0.1, (20_000, 1)).astype(np.float32)
    trials = Batch(np.zeros_like(moved), [0] * len(moved), np.zeros(len(moved)), moved)
    assert len(np.unique(moved)) < len(moved)
    checked_premises(trials, Lipschitz(1, 0, noise=0.1))


@pytest.mark.parametrize(
    "claims",
    [
        {"noise": -1},
        {"noise": [[0.1]]},
        {"noise": np.nan},
        {"noise": [0.1, 0.1]},
        {"noise": 0.1, "noise_tolerance": 2},
        {"noise_tolerance": 0.1},
    ],
)
def test_a_malformed_claim_is_refused(claims):
    with pytest.raises(ValueError, match="noise"):
        checked_premises(NoisyLine(0).batch(10, False), Lipschitz(1, 1, **claims))
