"""Writes an Algorithm's replay buffer to a file, and reads it back.

The buffers' own `get_state` and `set_state` will not do. The multi-agent ones come back unable to
sample or to evict, and an episode's state cannot hold every space. So their attributes are pickled,
straight into and out of a zip, which takes no second copy of the buffer in memory.

The fast path's arrays are written as they are, under another name. Either kind of file fills
either kind of buffer.
"""

from __future__ import annotations

import pickle
import zipfile
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from ray import cloudpickle

from trainer import ray_internals, seeds
from trainer.algorithms import adapter_of_class
from trainer.fast.replay import conversion, files
from trainer.fast.replay.stand_in import StandIn

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm
    from ray.rllib.utils.replay_buffers.base import ReplayBufferInterface

_EPISODES, _ARRAYS = "replay_buffer.pkl", "arrays.pkl"
_OF_THIS_JOB = {"metrics", "rng"}


def buffer_of(algorithm: Algorithm) -> ReplayBufferInterface:
    return getattr(algorithm, adapter_of_class(type(algorithm)).buffer_attribute)


def seed_own_buffer(algorithm: Algorithm) -> None:
    """Seeds a buffer that the Algorithm builds for itself, too late for any callback to see."""
    buffer, seed = buffer_of(algorithm), algorithm.config.seed
    if buffer is not algorithm.local_replay_buffer and seed is not None:
        buffer.rng = np.random.default_rng(seeds.derive(seed, "replay buffer"))


def _attributes_of(buffer: ReplayBufferInterface) -> set[str]:
    slots = (name for kind in type(buffer).__mro__ for name in getattr(kind, "__slots__", ()))
    return {name for name in (*slots, *vars(buffer)) if hasattr(buffer, name)} - _OF_THIS_JOB


def write(buffer: ReplayBufferInterface, archive: Path) -> None:
    has_arrays = isinstance(buffer, StandIn)
    with (
        zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed,
        packed.open(_ARRAYS if has_arrays else _EPISODES, "w", force_zip64=True) as file,
    ):
        if has_arrays:
            files.write(buffer.arrays, file)
        else:
            state = {name: getattr(buffer, name) for name in _attributes_of(buffer)}
            cloudpickle.dump(state, file, protocol=5)


def read(buffer: ReplayBufferInterface, archive: Path | IO[bytes]) -> None:
    """Fills a buffer that was built as the saved one was. After a bad file it is unchanged."""
    rllibs = buffer.arrays.rllibs if isinstance(buffer, StandIn) else buffer
    with zipfile.ZipFile(archive) as packed:
        has_arrays = _ARRAYS in packed.namelist()
        with packed.open(_ARRAYS if has_arrays else _EPISODES) as file:
            saved: Any = files.read(rllibs, file) if has_arrays else pickle.load(file)
            file.read()  # The zip's checksum is verified at the member's end.
    if not has_arrays:
        _set_attributes(rllibs, saved)
    if isinstance(buffer, StandIn):
        buffer.arrays = saved if has_arrays else conversion.to_arrays(rllibs)
    elif has_arrays:
        conversion.to_episodes(saved)


def _set_attributes(buffer: ReplayBufferInterface, state: dict[str, Any]) -> None:
    if missing := _attributes_of(buffer) - state.keys():
        raise ValueError(f"Another version of RLlib saved it, without {min(missing)}.")
    for name, value in state.items():
        setattr(buffer, name, value)


def restore(algorithm: Algorithm, archive: IO[bytes]) -> int:
    """Returns how many env steps it holds. They count toward the warm-up before learning."""
    buffer, config = buffer_of(algorithm), algorithm.config
    read(buffer, archive)
    if hasattr(config, "num_steps_sampled_before_learning_starts"):
        by_agents = config.count_steps_by == "agent_steps" and config.is_multi_agent
        added = buffer.get_added_agent_timesteps() if by_agents else buffer.get_added_timesteps()
        ray_internals.set_warm_up(
            algorithm, max(config.num_steps_sampled_before_learning_starts - added, 0)
        )
    return buffer.get_num_timesteps()
