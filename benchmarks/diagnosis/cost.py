"""Measures what a job's measuring costs, on the fast path.

Two runs of a preset, one with the measuring and one without, take turns by the iteration in one
process. So whatever else the machine does falls on both alike.
"""

import time
from collections.abc import Iterator

import torch

from tests.installation import preset
from tests.settings_in_use.observing import in_one_process
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import Assignment

ITERATIONS = {"ppo-cartpole": 40, "dqn-cartpole": 80, "sac-pendulum": 60}


def speed_ratios() -> Iterator[tuple[str, float]]:
    """Yields each preset's speed with the measuring, over its speed without."""
    torch.set_num_threads(1)
    for slug, iterations in ITERATIONS.items():
        with in_one_process():
            actors = {is_on: _built(slug, is_measured=is_on) for is_on in (True, False)}
            seconds = dict.fromkeys(actors, 0.0)
            for iteration in range(iterations):
                for is_on in sorted(actors, reverse=bool(iteration % 2)):
                    began = time.process_time()
                    actors[is_on].train()
                    seconds[is_on] += time.process_time() - began
            for actor in actors.values():
                actor.algorithm.stop()
        yield slug, seconds[False] / seconds[True]


def _built(slug: str, *, is_measured: bool) -> AlgorithmActor:
    spec = preset(slug, seed=0) | {"diagnosis": {"measure": is_measured}}
    actor = AlgorithmActor()
    actor.setup(Assignment(spec=spec, seed=0, bundles=[], strategy="PACK", datasets={}))
    actor.build([])
    return actor
