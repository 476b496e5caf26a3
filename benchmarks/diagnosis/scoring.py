"""Reads a recorded run, and diagnoses it as it stood at each iteration."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rlweb.alerts import history
from rlweb.alerts.diagnosis import Diagnosis, diagnose
from trainer.spec.fields.catalog import settings_of
from trainer.spec.model import Spec


def history_in(file: Path) -> history.History:
    recorded = json.loads(file.read_text())
    spec, points = Spec(recorded["spec"]), defaultdict(list)
    for row in recorded["rows"]:
        for name, value in row.items():
            if name in history.AXES or history.is_read(name):
                points[name].append((row["iteration"], float(value)))
    series = {
        name: tuple(map(np.array, zip(*pairs, strict=True))) for name, pairs in points.items()
    }
    settings = {path: spec.effective(path) for path in settings_of(spec.algorithm)}
    return history.History(spec, settings, series, recorded["is_zero_sum"])


def diagnoses_of(file: Path) -> Iterator[tuple[float, Diagnosis]]:
    """Yields the env steps and the diagnosis at each iteration."""
    whole = history_in(file)
    _, iterations, steps = whole.points("env_steps")
    for iteration, env_steps in zip(iterations, steps, strict=True):
        yield env_steps, diagnose(whole.between(0, iteration))
