"""Makes a real Ray and RLlib fail in each way that `messages` knows, and prints what they said."""

import io
import json
import os
import signal
import sys
import time
import traceback

import gymnasium
import ray
from ray.exceptions import RayError

from tests.installation import wait_for
from trainer import ray_internals
from trainer.ray_internals import messages


class Unbuildable(gymnasium.Env):
    def __init__(self, config):
        raise OSError("no licence")


@ray.remote(num_cpus=0)
class Main:
    def build_without_runners(self):
        from ray.rllib.algorithms.ppo import PPOConfig

        PPOConfig().environment(Unbuildable).env_runners(num_env_runners=1).build_algo()

    def crash_a_runner(self):
        from ray.rllib.algorithms.ppo import PPOConfig
        from ray.rllib.env.env_runner_group import EnvRunnerGroup

        config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
        config.fault_tolerance(delay_between_env_runner_restarts_s=600)
        self.group = EnvRunnerGroup(config=config, local_env_runner=False)
        self.group.foreach_env_runner_async(lambda runner: 1 / 0)


@ray.remote(num_cpus=1)
class Plain:
    def __init__(self, fails=False):
        if fails:
            raise KeyError("goal")

    def fail(self):
        raise IndexError("past the end")

    def say(self, text):
        print(text, flush=True)

    def held(self):
        return list(ray_internals.held_resources())

    def file_that_exits_on_a_signal(self):
        try:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(60)
        except SystemExit as error:
            return traceback.extract_tb(error.__traceback__)[-1].filename


def error_of(call):
    try:
        ray.get(call)
    except RayError as error:
        return error
    raise AssertionError("The call did not fail.")


def main():
    sys.stdout = sys.stderr = log = io.StringIO()
    ray.init(address="local", num_cpus=4, include_dashboard=False)
    group = ray.util.placement_group([{"CPU": 1}, {"CPU": 1}])
    first, second = (
        Plain.options(placement_group=group, placement_group_bundle_index=index).remote()
        for index in range(2)
    )
    ray.get([first.say.remote("the same line"), second.say.remote("the same line")])
    failed = error_of(first.fail.remote())
    died = error_of(Plain.remote(fails=True).held.remote())
    algorithm = Main.remote()
    unbuilt = error_of(algorithm.build_without_runners.remote())
    ray.get(algorithm.crash_a_runner.remote())
    wait_for(lambda: "ZeroDivisionError" in log.getvalue(), "the runner's traceback")
    said = {
        "built_no_env_runner": [messages.built_no_env_runner(error) for error in (unbuilt, failed)],
        "failed": "".join(traceback.format_exception(failed)),
        "died": "".join(traceback.format_exception(died)),
        "held": ray.get(second.held.remote()),
        "exits_in": ray.get(second.file_that_exits_on_a_signal.remote()),
    }
    ray.shutdown()  # This prints the lines that Ray has held back as repeats.
    return said | {"log": log.getvalue()}


if __name__ == "__main__":
    try:
        result = main()
    finally:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    print(json.dumps(result))
