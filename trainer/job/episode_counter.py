"""Numbers a remote env runner's episodes, so that those lost with its process can be counted."""

import os

import ray

from trainer.ray_internals import older


class EpisodeCounter:
    """Counts in a file, from which a runner carries on if it restarts on the same node."""

    def __init__(self) -> None:
        self.runner = ray.get_runtime_context().get_actor_id()
        folder = older.temp_folder() / "rlweb-tallies"
        folder.mkdir(exist_ok=True)
        self._file = os.open(folder / self.runner, os.O_RDWR | os.O_CREAT, 0o600)
        self._count = int.from_bytes(os.read(self._file, 8), "big")

    def next(self) -> int:
        self._count += 1
        os.pwrite(self._file, self._count.to_bytes(8, "big"), 0)
        return self._count
