"""Writes a buffer of arrays to a stream and reads it back, with no second copy in memory.

The stream is a pickled dict of plain values, and then each module's arrays in pickled slices.
"""

import pickle
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from trainer.fast.replay.buffer import ArrayBuffer, StoredEpisode
from trainer.fast.replay.steps import Steps

_TOTALS = ("env_steps", "env_steps_added", "agent_steps_added", "episodes_added")
_SLICE_BYTES = 1 << 20
_NO_ROWS = np.zeros(0, np.int64)


def write(buffer: ArrayBuffer, file: IO[bytes]) -> None:
    modules = {
        module: {
            "shapes": (steps.observations[_NO_ROWS], steps.actions[_NO_ROWS]),
            "rows": len(steps.next),
            "priorities": steps.priorities.values,
            "values": {name: getattr(steps, name) for name in ("count", "free", "max_priority")},
        }
        for module, steps in buffer.steps.items()
    }
    header = {
        "kind": type(buffer.rllibs).__name__,
        "totals": {name: getattr(buffer, name) for name in _TOTALS},
        "episodes": {name: vars(episode) for name, episode in buffer.episodes.items()},
        "modules": modules,
    }
    pickle.dump(header, file, protocol=5)
    for part in _slices_of(buffer):
        pickle.dump(part, file, protocol=5)


def read(rllibs: Any, file: IO[bytes]) -> ArrayBuffer:
    """Returns a new buffer with the settings of RLlib's, which it leaves unchanged."""
    buffer, header = ArrayBuffer(rllibs), pickle.load(file)
    if header["kind"] != type(rllibs).__name__:
        raise ValueError(f"It was a {header['kind']}.")
    vars(buffer).update(header["totals"])
    buffer.episodes.update({name: StoredEpisode(**e) for name, e in header["episodes"].items()})
    for module, saved in header["modules"].items():
        observations, actions = saved["shapes"]
        steps = buffer.steps[module] = Steps(observations, actions, buffer.alpha)
        steps.grow(saved["rows"])
        steps.priorities.values = np.array(saved["priorities"])
        vars(steps).update(saved["values"])
    for part in _slices_of(buffer):
        part[:] = pickle.load(file)
    return buffer


def _slices_of(buffer: ArrayBuffer) -> Iterator[np.ndarray]:
    for steps in buffer.steps.values():
        for array in steps.arrays():
            rows = max(_SLICE_BYTES // max(array[:1].nbytes, 1), 1)
            for start in range(0, len(array), rows):
                yield array[start : start + rows]
