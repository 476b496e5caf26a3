"""Gives each environment a stream of random numbers of its own, which the run's seed repeats."""

import secrets
import warnings

import numpy as np
import ray
from ray.rllib.algorithms import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.debug import update_global_seed_if_necessary
from ray.rllib.utils.typing import EpisodeType

from trainer import ray_internals, seeds
from trainer.spec.mapping import SERIAL, Mapping


class Seeding(RLlibCallback):
    """Seeds each stream by a hash. RLlib adds indices to the seed, so its streams overlap."""

    def __init__(self) -> None:
        self.runner_name = ""
        self.times_created = 0
        """How often the runner has made its environments. It does so again after a failure."""
        self.episodes = 0

    def on_algorithm_init(self, *, algorithm: Algorithm, **_: object) -> None:
        seed, buffer = algorithm.config.seed, algorithm.local_replay_buffer
        if seed is not None and buffer is not None:
            buffer.rng = np.random.default_rng(seeds.derive(seed, "replay buffer"))

    def on_environment_created(self, *, env_runner: EnvRunner, **_: object) -> None:
        config = env_runner.config
        self.runner_name = self.runner_name or _name_of(env_runner)
        self.times_created += 1
        if config.seed is None:
            return
        stream = (config.seed, self.runner_name, self.times_created)
        ray_internals.seed_environments(env_runner, seeds.derive(*stream, "environments"))
        if env_runner.worker_index:  # The main process's generators also serve the learner.
            update_global_seed_if_necessary(config.framework_str, seeds.derive(*stream, "actions"))

    def on_episode_created(self, *, episode: EpisodeType, **_: object) -> None:
        """Numbers the episode's id, since mapping rules draw by it and RLlib's is random.

        The user's own mapping function gets the id as RLlib made it.
        """
        self.episodes += 1
        if isinstance(getattr(episode, "agent_to_module_mapping_fn", None), Mapping):
            episode.id_ = f"{self.runner_name}-{self.episodes}{SERIAL}{episode.id_}"

    def on_sample_end(self, *, env_runner: EnvRunner, **_: object) -> None:
        """Drops the seed, or each later sample of whole episodes would repeat the start states."""
        ray_internals.seed_environments(env_runner, None)


def _name_of(env_runner: EnvRunner) -> str:
    """Returns a name for the runner's streams: `e` if it evaluates, and then its index.

    A restarted runner gets a random suffix, since it has its first arguments again and Ray does not
    count its restarts.
    """
    prefix = "e" if env_runner.config.in_evaluation else ""
    name = f"{prefix}{env_runner.worker_index}"
    if env_runner.worker_index and _is_restarted():
        name += f"r{secrets.token_hex(4)}"
    return name


def _is_restarted() -> bool:
    if not (ray.is_initialized() and ray.get_runtime_context().get_actor_id()):
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The property reads one that Ray has deprecated.
        return bool(ray.get_runtime_context().was_current_actor_reconstructed)
