"""Trains each spec in a JSON file twice with one seed, and restarts a runner, on one Ray."""

import json
import os
import sys
from pathlib import Path

import ray

from trainer import ray_internals
from trainer.job import inspection
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import Assignment


def built(spec, seed):
    process = AlgorithmActor()
    process.setup(Assignment(spec=spec, seed=seed, bundles=[], strategy="PACK", datasets={}))
    process.build([])
    return process


def weights_of(learner):
    return {
        f"{name}.{key}": parameter.detach().double().sum().item()
        for name, module in learner.module.items()
        for key, parameter in inspection.parameters_of(module)
    }


def trained(spec, seed):
    process, iterations = built(spec, seed), []
    for _ in range(spec["stop"]["iterations"]):
        *earlier, latest = process.train()
        episodes = [episode for event in earlier for episode in getattr(event, "episodes", ())]
        played = [[(p.agent, p.module, p.total_return) for p in e.agents] for e in episodes]
        losses = {name: value for name, value in latest.metrics.items() if "total_loss" in name}
        iterations.append([latest.env_steps, sorted(played), losses])
    (weights,) = inspection.answers(process.algorithm.learner_group.foreach_learner(weights_of))
    process.algorithm.stop()
    return {"iterations": iterations, "weights": weights}


def starts(runner):
    return [episode.get_observations(0).tolist() for episode in runner.sample(num_episodes=4)]


def starts_in_each_life(spec):
    (runner,) = ray_internals.remote_runners(built(spec, 0).algorithm.env_runner_group)
    lives = [ray.get(runner.apply.remote(starts))]
    for _ in range(2):
        before = ray.get(runner.apply.remote(process_id))
        ray.kill(runner, no_restart=False)
        again = runner.apply.options(max_task_retries=-1)
        while ray.get(again.remote(process_id)) == before:
            pass
        lives.append(ray.get(again.remote(starts)))
    return lives


def process_id(_):
    return os.getpid()


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_text())
    ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
    found = {name: [trained(spec, 1), trained(spec, 1)] for name, spec in request["twice"].items()}
    found |= {name: starts_in_each_life(spec) for name, spec in request["restarted"].items()}
    print("\n" + json.dumps(found))
