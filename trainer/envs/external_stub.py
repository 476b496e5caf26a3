"""Stands in for an external simulator wherever RLlib wants an environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from trainer.envs import masks, spaces

ID = "external"
SPACES = ("observation_space", "action_space")


class ExternalStub(gymnasium.Env[Any, Any]):
    """It shows the observations that were kept from clients: episode k for the seed k."""

    def __init__(
        self,
        observation_space: Mapping[str, Any],
        action_space: Mapping[str, Any],
        has_masks: bool,
        episodes: Sequence[Sequence[tuple[Any, Any]]] = (),
    ) -> None:
        self.observation_space = spaces.from_data(observation_space)
        self.action_space = spaces.from_data(action_space)
        self._all_legal = np.ones(masks.size_for(self.action_space) * has_masks, bool)
        self._episodes = episodes or [[(self.observation_space.sample(), None)]]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._turns, self._at = self._episodes[(seed or 0) % len(self._episodes)], 0
        return self._seen()

    def step(self, action: Any) -> Any:
        is_over = self._at == len(self._turns) - 1
        self._at += not is_over
        observation, info = self._seen()
        return observation, 0.0, is_over, False, info

    def _seen(self) -> tuple[Any, dict[str, Any]]:
        observation, mask = self._turns[self._at]
        info = {masks.KEY: self._all_legal if mask is None else mask}
        return observation, info if self._all_legal.size else {}
