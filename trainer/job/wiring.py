"""Adds to a spec's config what only a job can: the live environment, and our callback."""

from functools import partial
from typing import Any

from ray.tune.registry import register_env

from trainer.envs import registry
from trainer.envs.adapters import make_for_rllib
from trainer.envs.agents import agents_in
from trainer.job.episodes import EpisodeRecorder
from trainer.spec.building import algorithm_config, fit_to_agents
from trainer.spec.datasets import DataSets
from trainer.spec.model import Spec


def job_config(spec: Spec, seed: int, datasets: DataSets) -> Any:
    config = algorithm_config(spec, seed, datasets).callbacks(EpisodeRecorder)
    if registry.needs_registering(spec.env):
        register_env(spec.env, partial(make_for_rllib, spec.env))
    env = registry.make(spec.env, spec.env_config)
    fit_to_agents(config, spec, agents_in(env))
    env.close()
    return config
