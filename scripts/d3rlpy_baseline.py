"""Train d3rlpy's IQL or TD3+BC on a saved batch, and write the policy as TorchScript.

d3rlpy pins an older Gymnasium, so this runs in a venv of its own and imports nothing of ours.
`benchmark.py continuous --d3rlpy VENV/bin/python` calls it, and plays the policy. The settings
are d3rlpy's defaults, with standardised observations and actions scaled to their space.
"""

import argparse

import d3rlpy
import numpy as np
import torch

ALGORITHMS = {"IQL": d3rlpy.algos.IQLConfig, "TD3+BC": d3rlpy.algos.TD3PlusBCConfig}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm", choices=ALGORITHMS)
    parser.add_argument("log", help="an .npz of MDPDataset's arrays, and the actions' low and high")
    parser.add_argument("policy", help="the .pt file to write")
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.set_num_threads(1)  # so that CPU seconds count no waiting threads
    d3rlpy.seed(options.seed)
    log = dict(np.load(options.log))
    learner = ALGORITHMS[options.algorithm](
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
        action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(log.pop("low"), log.pop("high")),
    ).create()
    learner.fit(
        d3rlpy.dataset.MDPDataset(**log, action_space=d3rlpy.ActionSpace.CONTINUOUS),
        n_steps=options.steps,
        n_steps_per_epoch=options.steps,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
    )
    learner.save_policy(options.policy)


if __name__ == "__main__":
    main()
