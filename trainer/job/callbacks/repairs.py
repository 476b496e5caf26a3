"""The callback that works around faults in RLlib's env runners."""

from collections import deque
from typing import Any

from gymnasium.spaces import Dict, Tuple
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.metrics import NUM_AGENT_STEPS_SAMPLED

from trainer import ray_internals
from trainer.envs.action_connectors import DrawNestedActions
from trainer.job.callbacks import connector_states


class RunnerRepairs(RLlibCallback):
    def __init__(self) -> None:
        self.has_begun = self.follows_turns = False
        self.horizon = 1
        """The config's own `episode_lookback_horizon`."""
        self.needed: dict[int, int] = {}
        """By environment: how many env steps a cut must keep."""
        self.turns: dict[int, dict[Any, deque[int]]] = {}
        """By environment and by agent still in play: the env steps of its latest observations."""

    def on_algorithm_init(self, *, algorithm: Any, **_: Any) -> None:
        connector_states.merge_by_name(algorithm)

    def on_episode_created(self, *, env_runner: Any, env_index: int, **_: Any) -> None:
        if not self.has_begun:
            self._begin(env_runner)
        self.turns[env_index] = {}

    def _begin(self, env_runner: Any) -> None:
        """No hook is called between the building of a runner's connectors and its first episode."""
        config, module = env_runner.config, env_runner.module
        self.has_begun, self.horizon = True, config.episode_lookback_horizon
        self.follows_turns = config.is_multi_agent and (self.horizon > 1 or module.is_stateful())
        ray_internals.spare_discrete_actions(env_runner)
        modules = module.values() if config.is_multi_agent else [module]
        is_nested = any(isinstance(module.action_space, Dict | Tuple) for module in modules)
        if is_nested and config.add_default_connectors_to_module_to_env_pipeline:
            ray_internals.connectors_to_env(env_runner).insert(0, DrawNestedActions())

    def on_episode_start(self, **given: Any) -> None:
        self.on_episode_step(**given)

    def on_episode_step(self, *, episode: Any, env_runner: Any, env_index: int, **_: Any) -> None:
        """Makes a cut keep the last steps of each agent, and with them its network's state.

        RLlib counts the horizon in env steps. An agent that waits for its turn would lose its
        memory at the cut, and the learner would then fail on an IndexError.
        """
        if not self.follows_turns:
            return
        turns, now = self.turns[env_index], episode.env_t
        for agent in episode.get_agents_that_stepped():
            turns.setdefault(agent, deque(maxlen=self.horizon + 1)).append(now)
            if episode.agent_episodes[agent].is_done:
                del turns[agent]
        self.needed[env_index] = max((now - steps[0] for steps in turns.values()), default=0)
        env_runner.config.episode_lookback_horizon = max(self.horizon, *self.needed.values())

    def on_sample_end(
        self, *, env_runner: Any, metrics_logger: Any, samples: Any, **_: Any
    ) -> None:
        for chunk in samples:
            if isinstance(chunk, MultiAgentEpisode):
                ray_internals.settle_newcomers(chunk)
        if env_runner.config.count_steps_by == "agent_steps":
            # The count of an agent that has not come this time is NaN, and RLlib makes it an int.
            for agent in list(metrics_logger.stats.get(NUM_AGENT_STEPS_SAMPLED, ())):
                metrics_logger.log_value((NUM_AGENT_STEPS_SAMPLED, agent), 0, reduce="sum")
