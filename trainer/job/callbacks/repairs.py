"""The callback that works around faults in RLlib's env runners."""

from collections import deque

from gymnasium.spaces import Dict, Tuple
from ray.rllib.algorithms import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.metrics import NUM_AGENT_STEPS_SAMPLED
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.rllib.utils.typing import EpisodeType

from trainer import ray_internals
from trainer.envs.action_connectors import DrawNestedActions
from trainer.envs.interfaces import AgentID
from trainer.job.callbacks import connector_states


class RunnerRepairs(RLlibCallback):
    def __init__(self) -> None:
        self.is_set_up = False
        self.horizon = 1
        """The config's own `episode_lookback_horizon`."""
        self.needed_lookback: dict[int, int] = {}
        """How many env steps a cut must keep, by the index of the environment."""
        self.turns: dict[int, dict[AgentID, deque[int]]] = {}
        """The env steps of each active agent's latest observations, by environment."""

    def on_algorithm_init(self, *, algorithm: Algorithm, **_: object) -> None:
        connector_states.merge_by_name(algorithm)

    def on_episode_created(self, *, env_runner: EnvRunner, env_index: int, **_: object) -> None:
        if not self.is_set_up:
            self._set_up(env_runner)
        self.turns[env_index] = {}

    def _set_up(self, env_runner: EnvRunner) -> None:
        """Adjusts the runner's connectors. No hook comes between their building and an episode."""
        config, module = env_runner.config, env_runner.module
        self.is_set_up, self.horizon = True, config.episode_lookback_horizon
        if config.is_multi_agent and (self.horizon > 1 or module.is_stateful()):
            # Set only where needed, since the fast path skips a hook that a callback inherits.
            self.on_episode_start = self.on_episode_step = self._follow_turns
        ray_internals.spare_discrete_actions(env_runner)
        modules = module.values() if config.is_multi_agent else [module]
        is_nested = any(isinstance(module.action_space, Dict | Tuple) for module in modules)
        if is_nested and config.add_default_connectors_to_module_to_env_pipeline:
            ray_internals.connectors_to_env(env_runner).insert(0, DrawNestedActions())

    def _follow_turns(
        self, *, episode: EpisodeType, env_runner: EnvRunner, env_index: int, **_: object
    ) -> None:
        """Makes a cut keep the last steps of each agent, and with them its network's state.

        RLlib counts the horizon in env steps. An agent that waits for its turn would lose its
        memory at the cut, and the learner would then fail on an IndexError.
        """
        turns, now = self.turns[env_index], episode.env_t
        for agent in episode.get_agents_that_stepped():
            turns.setdefault(agent, deque(maxlen=self.horizon + 1)).append(now)
            if episode.agent_episodes[agent].is_done:
                del turns[agent]
        self.needed_lookback[env_index] = max(
            (now - steps[0] for steps in turns.values()), default=0
        )
        env_runner.config.episode_lookback_horizon = max(
            self.horizon, *self.needed_lookback.values()
        )

    def on_sample_end(
        self,
        *,
        env_runner: EnvRunner,
        metrics_logger: MetricsLogger,
        samples: list[EpisodeType],
        **_: object,
    ) -> None:
        for chunk in samples:
            if isinstance(chunk, MultiAgentEpisode):
                ray_internals.settle_newcomers(chunk)
        if env_runner.config.count_steps_by == "agent_steps":
            # The count of an agent that has not come this time is NaN, and RLlib makes it an int.
            for agent in list(metrics_logger.stats.get(NUM_AGENT_STEPS_SAMPLED, ())):
                metrics_logger.log_value((NUM_AGENT_STEPS_SAMPLED, agent), 0, reduce="sum")
