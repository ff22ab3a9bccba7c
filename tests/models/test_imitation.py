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
