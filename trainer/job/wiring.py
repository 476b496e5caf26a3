"""Adds to a spec's config what only a job can: the live environment, and our callback."""

from functools import partial
from typing import Any

from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.policy.policy import PolicySpec
from ray.tune.registry import register_env

from trainer.envs import registry
from trainer.envs.adapters import make_for_rllib
from trainer.job.episodes import EpisodeRecorder
from trainer.spec.building import algorithm_config
from trainer.spec.mapping import rule_for
from trainer.spec.model import Spec


def job_config(spec: Spec, seed: int) -> Any:
    config = algorithm_config(spec, seed).callbacks(EpisodeRecorder)
    # Any other id is Gymnasium's own, and RLlib can then use its vectorised implementation.
    if registry.is_multi_agent(spec.env) or spec.env.startswith("rlweb/"):
        register_env(spec.env, partial(make_for_rllib, spec.env))
    if spec.mapping:
        spaces = _spaces_by_module(spec)
        config.multi_agent(policies={module: PolicySpec(**each) for module, each in spaces.items()})
        module_specs = {module: RLModuleSpec(**each) for module, each in spaces.items()}
        config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=module_specs))
    return config


def _spaces_by_module(spec: Spec) -> dict[str, dict[str, Any]]:
    """RLlib would infer them from one draw for each agent, and so miss some modules."""
    game = make_for_rllib(spec.env, spec.env_config)
    modules = {}
    for agent in game.possible_agents:
        rule = rule_for(str(agent), spec.mapping)
        for module in rule.weights if rule else ():
            modules[module] = {
                "observation_space": game.observation_spaces[agent],
                "action_space": game.action_spaces[agent],
            }
    game.close()
    return modules
