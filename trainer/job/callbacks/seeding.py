"""Gives each environment a stream of random numbers of its own, which the run's seed repeats."""

import secrets
import warnings
from typing import Any

import numpy as np
import ray
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.debug import update_global_seed_if_necessary

from trainer import ray_internals, seeds
from trainer.spec.mapping import SERIAL


class Seeding(RLlibCallback):
    """RLlib adds the runner's index and the environment's to the seed, so their streams overlap."""

    def __init__(self) -> None:
        self.runner_name = ""
        self.environments = 0
        """How often the runner has made its environments. It does so again after a failure."""
        self.episodes = 0

    def on_algorithm_init(self, *, algorithm: Any, **_: Any) -> None:
        seed, buffer = algorithm.config.seed, algorithm.local_replay_buffer
        if seed is not None and buffer is not None:
            buffer.rng = np.random.default_rng(seeds.derive(seed, "replay buffer"))

    def on_environment_created(self, *, env_runner: Any, **_: Any) -> None:
        config = env_runner.config
        self.runner_name = self.runner_name or _name_of(env_runner)
        self.environments += 1
        if config.seed is None:
            return
        stream = (config.seed, self.runner_name, self.environments)
        ray_internals.seed_environments(env_runner, seeds.derive(*stream, "environments"))
        if env_runner.worker_index:  # The main process's generators also serve the learner.
            update_global_seed_if_necessary(config.framework_str, seeds.derive(*stream, "actions"))

    def on_episode_created(self, *, episode: Any, **_: Any) -> None:
        """The mapping rules draw by an episode's id, which RLlib makes at random."""
        self.episodes += 1
        if isinstance(episode, MultiAgentEpisode):
            episode.id_ = f"{self.runner_name}-{self.episodes}{SERIAL}{episode.id_}"

    def on_sample_end(self, *, env_runner: Any, **_: Any) -> None:
        """Each later sample of whole episodes would begin from the same start states."""
        ray_internals.seed_environments(env_runner, None)


def _name_of(env_runner: Any) -> str:
    """A restarted runner has its first arguments again, and Ray does not count its restarts."""
    name = f"{'e' if env_runner.config.in_evaluation else ''}{env_runner.worker_index}"
    return f"{name}r{secrets.token_hex(4)}" if env_runner.worker_index and _is_restarted() else name


def _is_restarted() -> bool:
    if not (ray.is_initialized() and ray.get_runtime_context().get_actor_id()):
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The property reads one that Ray has deprecated.
        return bool(ray.get_runtime_context().was_current_actor_reconstructed)
