"""The main process's env runner in an external run. It samples from the policy server."""

from collections import deque
from typing import Any

import ray
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from trainer import ray_internals


class Interrupted(Exception):
    """The iteration was waiting for clients, and the job has something else to do."""


class ExternalRunner(SingleAgentEnvRunner):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.server: Any = None
        self._chunks: deque[Any] = deque()
        self._steps = 0
        self._has_new_weights = False

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._has_new_weights |= "rl_module" in state

    def sample(self, **_: Any) -> list[Any]:
        """A fragment's worth, so that an algorithm updates as often as its settings say."""
        wanted = self.config.get_rollout_fragment_length()
        while self._steps < wanted:
            # The weights go with this call, so a learner that updates often sends few.
            state = self.get_state(["rl_module"] if self._has_new_weights else [])
            self._has_new_weights = False
            chunks = ray.get(self.server.take.remote(state))
            if chunks is None:
                raise Interrupted
            self._chunks.extend(chunks)
            self._steps += sum(map(len, chunks))
        sampled, left = [], wanted
        while left:
            chunk = self._chunks.popleft()
            if len(chunk) > left:
                lookback = self.config.episode_lookback_horizon
                self._chunks.appendleft(
                    chunk.slice(slice(left, None), len_lookback_buffer=lookback)
                )
                chunk = chunk[:left]
            sampled.append(chunk)
            left -= len(chunk)
        self._steps -= wanted
        self.num_env_steps_sampled_lifetime += wanted
        ray_internals.count_sampled(self, wanted, sum(each.is_done for each in sampled))
        return sampled
