"""Adds to a spec's config what only a job can: the live environment, and the package's code."""

from functools import partial

from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils import force_list
from ray.tune.registry import register_env

from trainer.envs.adapters import for_rllib
from trainer.envs.agents import Agent, agents_in
from trainer.envs.interfaces import GymEnv, RawEnv
from trainer.envs.recipe import Recipe
from trainer.envs.wrappers.guards import DecodeActions
from trainer.job import own_algorithm
from trainer.job.callbacks import agent_metrics
from trainer.job.callbacks.repairs import RunnerRepairs
from trainer.job.callbacks.seeding import Seeding
from trainer.job.episodes import EpisodeRecorder
from trainer.job.league import League
from trainer.job.loading import add_multi_module, add_own_code
from trainer.job.own_functions import with_drawn_modules
from trainer.queueing.learner import with_queue
from trainer.spec.building.datasets import DataSets
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.fitting import SINGLE_MODULE, fit_to_agents
from trainer.spec.model import Spec
from trainer.spec.observations import is_masked
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation.checking import check_against_agents
from trainer.user_code import CodeError


def make_env(spec: Spec, **overrides: object) -> RawEnv:
    """Builds the spec's environment as the main process's own env runner would."""
    runners = spec.effective("env_runners.num_env_runners")
    return spec.recipe.make(EnvContext(spec.env_config | overrides, 0, num_workers=runners))


def job_config(
    spec: Spec, seed: int, datasets: DataSets | None, agents: tuple[Agent, ...]
) -> AlgorithmConfig:
    """Returns the config to train with. Raises SpecError if the spec does not suit the agents."""
    problems, spec = Problems(), with_drawn_modules(spec, agents)
    check_against_agents(spec, agents, datasets, problems)
    if problems.errors:
        raise SpecError(problems.errors)
    start = own_algorithm.default_config(spec) if spec.code.one("algorithm") else None
    config = algorithm_config(spec, seed, datasets, start).callbacks(EpisodeRecorder)
    complete(config, spec, agents)
    if spec.is_multi_agent:
        agent_metrics.limit(config, agents)
    return config


def complete(config: AlgorithmConfig, spec: Spec, agents: tuple[Agent, ...] = ()) -> None:
    """Adds the environment, the connectors, the modules and the package's code to the config."""
    if not agents:
        env = make_env(spec)
        agents = agents_in(env)
        env.close()
    if spec.recipe.needs_registering:
        register_env(spec.env, partial(_create, spec.recipe))
    if spec.recipe.runs_own_code and "environment.disable_env_checking" not in spec.values:
        # RLlib's check bypasses the wrappers, and so refuses what they would put right.
        config.environment(disable_env_checking=True)
    if spec.self_play:
        config.callbacks([EpisodeRecorder, partial(League, spec.to_data())])
    spec = with_drawn_modules(spec, agents)
    with own_algorithm.keeping_defaults(config, spec):
        config.callbacks([Seeding, RunnerRepairs, *force_list(config.callbacks_class)])
        spaces = fit_to_agents(config, spec, agents, add_own_code(config, spec))
        add_multi_module(config, spec, spaces, masks=any(is_masked(spec, a) for a in agents))
    if spec.is_asynchronous:
        size = spec.queue_size if spec.drops_oldest else None
        config.learners(learner_class=with_queue(config.learner_class, size))


def lone_runner(config: AlgorithmConfig) -> EnvRunner:
    """Returns an env runner with one environment, in this process and outside any Algorithm."""
    config.env_runners(num_envs_per_env_runner=1, batch_mode="truncate_episodes")
    runner_class = MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner
    if not issubclass(own := config.env_runner_cls or runner_class, runner_class):
        raise CodeError(
            f"{own.__name__} is no {runner_class.__name__}, so rlweb cannot play in it."
        )
    return own(config=config)


def modules_of(runner: EnvRunner) -> dict[str, RLModule]:
    if runner.config.is_multi_agent:
        return dict(runner.module.items())
    return {SINGLE_MODULE: runner.module}


def _create(recipe: Recipe, env_config: EnvContext) -> GymEnv:
    return DecodeActions(for_rllib(recipe.make(env_config)))
