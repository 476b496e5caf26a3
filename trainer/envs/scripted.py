"""Environments whose episodes are known in advance, for checking what an installation records.

Episode k after a reset with seed s lasts `length + (s + k) % 7` steps, whatever the actions.
"""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from trainer.envs.interfaces import ResetResult, StepResult


class Script:
    """The clock that both environments follow."""

    def __init__(self, length: int, fail_at: int | None, step_seconds: float = 0) -> None:
        self.shortest = length
        self.step_seconds = step_seconds
        self.fail_at = fail_at
        self.number = 0
        self.t = 0
        self.total_steps = 0

    @property
    def length(self) -> int:
        return self.shortest + self.number % 7

    def begin(self, seed: int | None) -> None:
        self.number = self.number + 1 if seed is None else seed
        self.t = 0

    def tick(self) -> None:
        if self.step_seconds:
            time.sleep(self.step_seconds)
        self.t += 1
        self.total_steps += 1
        if self.total_steps == self.fail_at:
            raise ArithmeticError(f"scripted failure at step {self.fail_at}")

    def observation(self, size: int) -> np.ndarray:
        return np.full(size, self.t / self.length, dtype=np.float32)


class Countdown(gymnasium.Env[np.ndarray, np.int64]):
    """A single-agent environment whose reward at step t is t."""

    def __init__(
        self, length: int = 20, fail_at: int | None = None, step_seconds: float = 0
    ) -> None:
        self.script = Script(length, fail_at, step_seconds)
        self.observation_space = Box(0, 1, (1,))
        self.action_space = Discrete(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        super().reset(seed=seed)
        self.script.begin(seed)
        return self.script.observation(1), {}

    def step(self, action: np.int64) -> StepResult:
        script = self.script
        script.tick()
        return script.observation(1), float(script.t), script.t == script.length, False, {}
