"""Reads folders on any node: directly on the driver's, and through an actor on each other one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray.actor import ActorHandle
from ray.exceptions import RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from trainer.outputs.announcing import Place
from trainer.ray_internals import mailbox

Result = TypeVar("Result")

_PATIENCE_S = 120


class FileReader:
    """An actor that holds no CPU. While it lives, Ray keeps the job's folder on its node."""

    def call(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
        return function(*args, **kwargs)


class Nodes:
    def __init__(self) -> None:
        self._readers: dict[str, ActorHandle] = {}

    def call(
        self, place: Place, function: Callable[..., Result], *args: Any, **kwargs: Any
    ) -> Result:
        """Calls a function of `folders` on a place's node. It raises RayError if that is gone."""
        if not place.node:
            return function(Path(place.path), *args, **kwargs)
        call = self._reader(place.node).call.remote(function, Path(place.path), *args, **kwargs)
        try:
            return ray.get(call, timeout=_PATIENCE_S)
        except RayTaskError as error:
            raise error.cause from None

    def _reader(self, node: str) -> ActorHandle:
        if not ray.is_initialized():
            mailbox.join_beside_the_script()
        if node not in self._readers:
            there = NodeAffinitySchedulingStrategy(node, soft=False)
            options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 1}
            reader = ray.remote(FileReader).options(scheduling_strategy=there, **options)
            self._readers[node] = reader.remote()
        return self._readers[node]
