"""The main process's env runner in an external run. It samples from the policy server."""

from collections import deque
from typing import Any

import ray
from ray.actor import ActorHandle
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from trainer import ray_internals


class Interrupted(Exception):
    """The iteration was waiting for clients, and the job has something else to do."""


class ExternalRunner(SingleAgentEnvRunner):
    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.server: ActorHandle | None = None
        self._chunks: deque[SingleAgentEpisode] = deque()
        self._steps = 0
        self._has_new_weights = False

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._has_new_weights |= "rl_module" in state

    def sample(self, **_: object) -> list[SingleAgentEpisode]:
        """Returns exactly one rollout fragment, so that updates come as often as configured."""
        assert self.server is not None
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
        sampled, missing = [], wanted
        while missing:
            chunk = self._chunks.popleft()
            if len(chunk) > missing:
                lookback = self.config.episode_lookback_horizon
                self._chunks.appendleft(
                    chunk.slice(slice(missing, None), len_lookback_buffer=lookback)
                )
                chunk = chunk[:missing]
            sampled.append(chunk)
            missing -= len(chunk)
        self._steps -= wanted
        self.num_env_steps_sampled_lifetime += wanted
        ray_internals.count_sampled(self, wanted, sum(chunk.is_done for chunk in sampled))
        return sampled
