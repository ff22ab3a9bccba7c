import numpy as np
import pytest

from minmax_agent import Batch
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.imitation import imitate


@pytest.mark.parametrize(
    ("rule", "depth"),
    [(lambda x: x[:, 0] > 2 * x[:, 1], 1), (lambda x: x[:, 0] * x[:, 1] > 0, 3)],
    ids=["linear", "crossed"],
)
def test_the_rule_and_epsilon_are_found_by_the_simplest_model(rule, depth):
    rng = np.random.default_rng(0)
    states, tests = rng.normal(size=(2, 2000, 2))
    actions = np.where(rng.random(2000) < 0.4, rng.integers(2, size=2000), rule(states))
    model = FittedModel(Batch(states, actions, actions, tests))
    imitation = imitate(model, np.ones(2000, dtype=bool), 0)
    assert len(imitation.layers) == depth
    assert imitation.epsilon == pytest.approx(0.4, abs=0.08)
    assert (imitation.logits(model.units.points(tests)).argmax(axis=1) == rule(tests)).mean() > 0.96


def test_a_short_and_mostly_random_log_gives_no_weight_to_needless_columns():
    hits = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        states, tests = rng.normal(size=(2, 300, 6))
        actions = np.where(rng.random(300) < 0.6, rng.integers(3, size=300), 2 * (states[:, 4] > 0))
        model = FittedModel(Batch(states, actions, actions, tests))
        logits = imitate(model, np.ones(300, dtype=bool), 0).logits(model.units.points(tests))
        hits.append((logits.argmax(axis=1) == 2 * (tests[:, 4] > 0)).mean())
    assert np.mean(hits) > 0.96
