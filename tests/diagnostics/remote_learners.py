"""Measures two remote learners of APPO, of which one is held up for a while. Prints the outcome."""

import json
import sys
import time
from pathlib import Path

import ray
from ray.rllib.algorithms.appo import APPOConfig

from tests.installation import wait_for
from trainer import ray_internals
from trainer.diagnostics import measuring

KL = "diagnostics/default_policy/kl"


def main(gate):
    ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
    config = APPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    config.learners(num_learners=2).reporting(min_time_s_per_iteration=1)
    config.training(train_batch_size_per_learner=50).rl_module(model_config={"fcnet_hiddens": [8]})
    algorithm, diagnostics = config.build_algo(), measuring.DiagnosticsOfRun(is_wanted=True)

    def iterate():
        diagnostics.begin_iteration(algorithm)
        algorithm.train()
        return diagnostics.metrics(algorithm).get(KL) is not None

    def hold_up(_):
        while not gate.exists():
            time.sleep(0.1)

    wait_for(iterate, "a measurement")
    held = ray_internals.remote_actors(algorithm)["learner"][0].apply.remote(hold_up)
    diagnostics.begin_iteration(algorithm)
    diagnostics.metrics(algorithm)
    is_still_held = not ray.wait([held], timeout=0)[0]
    gate.touch()
    wait_for(iterate, "a measurement after that")
    print("\n" + json.dumps({"did_not_wait": is_still_held}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
