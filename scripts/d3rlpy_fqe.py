"""Print d3rlpy's fitted Q evaluation of a policy's undiscounted return over a horizon.

Like d3rlpy_baseline.py, this runs in d3rlpy's own venv. FQE knows no horizon, so each transition
is drawn with a random share of the horizon left, as a further coordinate. The policy's actions at
the next states come with the log. Inputs and rewards are scaled; other settings are the defaults.
"""

import argparse
from types import SimpleNamespace

import d3rlpy
import numpy as np
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", help="an .npz as benchmarks/continuous/peers.py writes it")
    parser.add_argument("--horizon", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.set_num_threads(1)
    d3rlpy.seed(options.seed)
    log, horizon = dict(np.load(options.log)), options.horizon
    centre, spread = log["states"].mean(axis=0), log["states"].std(axis=0)
    unit = np.abs(log["rewards"]).mean() * horizon / 10

    def timed(states: np.ndarray, left: np.ndarray) -> np.ndarray:
        return np.c_[(states - centre) / spread, 4 * left / horizon - 2].astype(np.float32)

    # FQE asks its policy for nothing but the next actions of the minibatch at hand.
    policy = SimpleNamespace(predict_best_action=lambda _: torch.tensor(log["next_actions"][rows]))
    config = d3rlpy.ope.FQEConfig(gamma=1.0)
    fqe = d3rlpy.ope.FQE(SimpleNamespace(impl=policy), config)
    fqe.create_impl((len(centre) + 1,), log["actions"].shape[1])
    rng, size = np.random.default_rng(options.seed), config.batch_size
    for _ in range(options.steps):
        rows = rng.integers(len(log["states"]), size=size)
        left = 1 + rng.integers(horizon, size=size)
        minibatch = d3rlpy.dataset.TransitionMiniBatch(
            observations=timed(log["states"][rows], left),
            actions=log["actions"][rows],
            rewards=(log["rewards"][rows, None] / unit).astype(np.float32),
            next_observations=timed(log["next_states"][rows], left - 1),
            next_actions=log["next_actions"][rows],
            terminals=np.maximum(log["terminated"][rows], left == 1)[:, None],
            intervals=np.ones((size, 1), dtype=np.float32),
            transitions=[],
        )
        fqe.update(minibatch)
    starts = timed(log["starts"], np.full(len(log["starts"]), horizon))
    print(unit * fqe.predict_value(starts, log["first_actions"]).mean())


if __name__ == "__main__":
    main()
