"""Stands in for an external simulator wherever RLlib wants an environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainer.envs import masks, spaces
from trainer.envs.interfaces import GymEnv, ResetResult, StepResult

ID = "external"
SPACES = ("observation_space", "action_space")


class ExternalStub(GymEnv):
    """Replays observations that were kept from clients. The seed k selects episode k."""

    def __init__(
        self,
        observation_space: Mapping[str, Any],
        action_space: Mapping[str, Any],
        has_masks: bool,
        episodes: Sequence[Sequence[tuple[object, np.ndarray | None]]] = (),
    ) -> None:
        self.observation_space = spaces.from_data(observation_space)
        self.action_space = spaces.from_data(action_space)
        mask_size = masks.size_for(self.action_space) if has_masks else 0
        self._all_legal = np.ones(mask_size, bool)
        self._episodes = episodes or [[(self.observation_space.sample(), None)]]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        super().reset(seed=seed)
        self._turns, self._index = self._episodes[(seed or 0) % len(self._episodes)], 0
        return self._observation_and_info()

    def step(self, action: object) -> StepResult:
        is_over = self._index == len(self._turns) - 1
        if not is_over:
            self._index += 1
        observation, info = self._observation_and_info()
        return observation, 0.0, is_over, False, info

    def _observation_and_info(self) -> ResetResult:
        observation, mask = self._turns[self._index]
        info = {masks.KEY: self._all_legal if mask is None else mask}
        return observation, info if self._all_legal.size else {}
