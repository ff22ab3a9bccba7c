import numpy as np

from minmax_agent import Batch, MinMaxAgent


def test_the_best_of_forty_actions_is_found_where_it_pays_only_later():
    # Action u moves the state to u/39, and the reward peaks where the state is 0.7.
    rng = np.random.default_rng(0)
    states, actions = rng.random(2000), rng.integers(40, size=2000)
    batch = Batch(states, actions, 1 - np.abs(states - 0.7), actions / 39)
    agent = MinMaxAgent(gamma=0.9).fit(batch)
    assert set(agent.predict(np.linspace(0.1, 0.9, 9)[:, None])[0].tolist()) <= {27, 28}
    best = 1 + 9 * (1 - abs(27 / 39 - 0.7))
    assert best - 0.5 < agent.q_values(0.7).max() < best + 0.1
