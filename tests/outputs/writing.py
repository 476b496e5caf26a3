"""A package's code that writes files, for runs on a real Ray."""

import os
from pathlib import Path

import gymnasium


class Noting(gymnasium.Wrapper):
    """It notes each step in a file that it never flushes or closes."""

    def __init__(self, env):
        super().__init__(env)
        self.notes = Path("steps.csv").open("a")  # noqa: SIM115

    def step(self, action):
        self.notes.write(f"{os.getpid()}\n")
        return super().step(action)

    def close(self):
        with Path("closed.txt").open("a") as file:
            file.write(f"{os.getpid()}\n")


def on_train_result(*, algorithm, **_):
    Path(algorithm.logdir, "last.txt").write_text(str(algorithm.iteration))
    with Path("iterations.csv").open("a") as file:
        file.write(f"{algorithm.iteration} {os.getpid()}\n")
