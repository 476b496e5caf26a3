"""Trains a spec as a job's main process does, and keeps each iteration's metrics in a file."""

import json
import math
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tests.settings_in_use.observing import in_one_process
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import Assignment
from trainer.spec.blocks import stopping
from trainer.spec.model import Spec
from trainer.user_code import FOLDER_PREFIX


class Order(NamedTuple):
    file: Path
    spec: dict[str, Any]
    env_steps: float = math.inf
    """It is cut short here. Its spec keeps the whole budget, as that of a live run would."""

    @property
    def needs_ray(self) -> bool:
        spec = Spec(self.spec)
        return spec.is_offline or spec.is_external or bool(spec.get("env_runners.num_env_runners"))


def record(order: Order) -> None:
    """Needs a process of its own, and an order that needs no Ray."""
    torch.set_num_threads(1)
    spec, rows, error, is_zero_sum = order.spec, [], "", False
    seed = spec["config"]["debugging"]["seed"]
    with in_one_process(), tempfile.TemporaryDirectory() as folder:
        package = Path(folder, f"{FOLDER_PREFIX}0")
        package.mkdir()
        shutil.copy(Path(__file__).with_name("faults.py"), package)
        sys.path.insert(0, str(package))
        actor = AlgorithmActor()
        actor.setup(Assignment(spec=spec, seed=seed, bundles=[], strategy="PACK", datasets={}))
        actor.build([])
        try:
            while True:
                latest: Any = actor.train()[-1]
                axes = latest.model_dump(include={"iteration", "env_steps", "wall_time"})
                rows.append(latest.metrics | axes)
                is_zero_sum = latest.is_zero_sum
                is_done = stopping.reached(spec["stop"], rows[-1], latest.filling)
                if is_done or latest.env_steps >= order.env_steps:
                    break
        except (RuntimeError, ValueError) as raised:  # As a spoilt run may end.
            error = repr(raised)
        actor.algorithm.stop()
    save(order.file, spec, rows, is_zero_sum=is_zero_sum, error=error)


def save(file: Path, spec: dict[str, Any], rows: list[dict[str, float]], **more: object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"spec": spec, "rows": rows, **more}))
