"""Measures what a job's measuring costs, on the fast path.

Two runs of a preset, one with the measuring and one without, take turns by the iteration in one
process. So whatever else the machine does falls on both alike.
"""

import random
import time
from collections.abc import Iterator

import numpy as np
import torch

from tests.installation import preset
from tests.settings_in_use.observing import in_one_process
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import Assignment

ITERATIONS = {"ppo-cartpole": 40, "dqn-cartpole": 60, "sac-pendulum": 50}


class _Side:
    """A run with its own random generators, so that both sides play the very same episodes."""

    def __init__(self, slug: str, *, is_measured: bool) -> None:
        spec = preset(slug, seed=0) | {"diagnosis": {"measure": is_measured}}
        self.actor, self.seconds, self.return_mean = AlgorithmActor(), 0.0, None
        self.actor.setup(Assignment(spec=spec, seed=0, bundles=[], strategy="PACK", datasets={}))
        self.actor.build([])
        self._keep_generators()

    def _keep_generators(self) -> None:
        self._states = (random.getstate(), np.random.get_state(), torch.get_rng_state())

    def take_turn(self) -> None:
        pythons, numpys, torchs = self._states
        random.setstate(pythons)
        np.random.set_state(numpys)
        torch.set_rng_state(torchs)
        began = time.process_time()
        self.return_mean = self.actor.train()[-1].metrics.get("return_mean")
        self.seconds += time.process_time() - began
        self._keep_generators()


def speed_ratios() -> Iterator[tuple[str, float]]:
    """Yields each preset's speed with the measuring, over its speed without."""
    torch.set_num_threads(1)
    for slug, iterations in ITERATIONS.items():
        with in_one_process():
            measured, plain = sides = [_Side(slug, is_measured=is_on) for is_on in (True, False)]
            for _ in range(iterations):
                for side in sides:
                    side.take_turn()
                sides.reverse()
            for side in sides:
                side.actor.algorithm.stop()
        assert measured.return_mean == plain.return_mean
        yield slug, plain.seconds / measured.seconds
