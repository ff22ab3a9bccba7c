"""One small fitted agent of every kind, and all that it answers."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from minmax_agent import Batch, FQIAgent, Lipschitz, MinMaxAgent
from tests.systems import RandomSystem

CLAIMS = Lipschitz(0.8, 4, scale=[2, 2], reward_range=(-3, 3))
TREES = ExtraTreesRegressor(2)
KINDS = {
    "cgrl": MinMaxAgent(4, CLAIMS, replan=True),
    "cgrl-endless": MinMaxAgent(None, CLAIMS, gamma=0.9),
    "trust-region": MinMaxAgent(3, CLAIMS, method="trust-region", search_budget=50),
    "lagrangian": MinMaxAgent(2, CLAIMS, method="lagrangian"),
    "exact": MinMaxAgent(2, CLAIMS, method="exact"),
    "feedback": MinMaxAgent(4, CLAIMS, method="feedback", region=(-1, 1), memory_budget=1e5),
    "feedback-endless": MinMaxAgent(None, CLAIMS, method="feedback", gamma=0.9, memory_budget=1e5),
    "local-model": MinMaxAgent(4),
    "local-model-endless": MinMaxAgent(),
    "fqi": FQIAgent(3, regressor=TREES),
    "fqi-endless": FQIAgent(regressor=TREES, iterations=3, seed=4),
}
STARTS = np.array([[0.1, -0.3], [-0.6, 0.5]])


def fitted(kind, count=60):
    log = RandomSystem(11, 2, 2, dynamics=0.8).batch(count)
    labels = np.array(["left", "right"])[log.actions]
    return (
        KINDS[kind].clone().fit(Batch(log.observations, labels, log.rewards, log.next_observations))
    )


def answers(agent):
    """Plain lists, so that `==` compares bit for bit."""
    plan = agent.plan(STARTS)
    first, state = agent.predict(STARTS)
    found = {
        "played": [first, agent.predict(STARTS[::-1], state)[0]],
        "actions": plan.actions[:, :5],
        "lower": plan.lower,
        "estimate": plan.estimate,
    }
    if isinstance(agent, MinMaxAgent):
        found["upper"] = agent.upper_bound(STARTS)
    return {name: np.asarray(values).tolist() for name, values in found.items()}
