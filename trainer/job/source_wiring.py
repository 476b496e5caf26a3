"""Adds to a source's config the little that a job needs. All that the source put there stays."""

from functools import partial

import gymnasium
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils import force_list

from trainer import seeds
from trainer.envs.agents import Agent
from trainer.envs.interfaces import GymEnv
from trainer.job.callbacks.env_changes import EnvChanges
from trainer.job.callbacks.seeding import Seeding
from trainer.job.episodes import EpisodeRecorder
from trainer.job.own_functions import DRAWS
from trainer.report.calls import Assignment
from trainer.sources.environments import ConfigRecipe, GymRegistration
from trainer.user_code import CodeError


def make_env(config: AlgorithmConfig, **overrides: object) -> GymEnv:
    env_config = EnvContext(config.env_config | overrides, 0, num_workers=config.num_env_runners)
    return ConfigRecipe(config.env).make(env_config)


def job_config(config: AlgorithmConfig, assignment: Assignment) -> AlgorithmConfig:
    config = config.copy(copy_frozen=False)
    callbacks = [cls for cls in force_list(config.callbacks_class) if cls is not RLlibCallback]
    has_hooks = any(hook for name, hook in vars(config).items() if name.startswith("callbacks_on"))
    if callbacks or has_hooks:
        callbacks.insert(0, EnvChanges)
    callbacks.append(EpisodeRecorder)
    if config.seed is None:
        config.debugging(seed=assignment.seed)
        callbacks.append(Seeding)  # A seed of the source's own keeps the streams that RLlib gives.
    elif assignment.start_iteration:  # It would meet its first start states again.
        config.debugging(seed=seeds.derive(config.seed, "iteration", assignment.start_iteration))
    if isinstance(config.env, str) and config.env in gymnasium.registry:
        callbacks.append(partial(GymRegistration, gymnasium.registry[config.env]))
    return config.callbacks(callbacks)


def modules_drawn(config: AlgorithmConfig, agents: tuple[Agent, ...]) -> dict[str, set[str]]:
    """Returns the modules that the config's mapping function gives each agent, over many draws."""
    episodes = [MultiAgentEpisode() for _ in range(DRAWS)]
    mapping = config.policy_mapping_fn
    return {agent.name: {mapping(agent.id, episode) for episode in episodes} for agent in agents}


def played_by(config: AlgorithmConfig, module: str, agents: tuple[Agent, ...]) -> list[Agent]:
    """Returns the agents that the config's mapping function may give to the module."""
    if not config.is_multi_agent:
        return list(agents)
    drawn = modules_drawn(config, agents)
    played = [agent for agent in agents if module in drawn[agent.name]]
    if not played:
        raise CodeError(f"The source's mapping function gives no agent to {module}.")
    if unlike := [agent.name for agent in played if not agent.is_like(played[0])]:
        raise CodeError(f"{module} plays {played[0].name} and {unlike[0]}, whose spaces differ.")
    return played
