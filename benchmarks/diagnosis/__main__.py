"""Scores the findings on spoilt runs and on the presets, and measures their cost.

Each run's metrics are kept in FOLDER, and one that is there is not trained again. So after a
change of a threshold, the same command scores anew in seconds.
"""

import argparse
import multiprocessing
import os
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import django

from benchmarks import presets
from benchmarks.diagnosis import cost
from benchmarks.diagnosis.cases import CALIBRATION, FAULTS, SCORED, Setup, spec_of
from benchmarks.diagnosis.recording import Order, record, save
from benchmarks.harness import running_rlweb
from tests.installation import ROOT, preset

CALIBRATION_SEED = 100
SCORED_SEED = 1
PRESET_SEEDS = range(3)
PONG_STEPS = 10_000
"""Its whole budget would take hours."""


def spoilt(folder: Path, setups: dict[str, Setup], seed: int) -> None:
    orders, kinds = [], []
    for name, fault in FAULTS.items():
        for setup in fault.setups.split():
            spec = spec_of(setups[setup], seed, fault)
            file = folder / f"{setup}: {name}.json"
            orders.append(Order(file, spec, spec["stop"]["env_steps"] / 4))
            kinds.append(fault.kind)
    _record_all(orders)
    counts: Counter[str] = Counter()
    for order, kind in zip(orders, kinds, strict=True):
        found = [pair for pair in _findings(order.file) if pair[0] <= order.env_steps]
        named_at = next((steps for steps, names in found if kind in names[:2]), None)
        last = found[-1][1] if found else []
        counts["ever among the first two"] += named_at is not None
        counts["among the first two at the end"] += kind in last[:2]
        counts["first at the end"] += kind in last[:1]
        when = "missed" if named_at is None else f"named at {named_at:,.0f} env steps"
        print(f"{order.file.stem}: {kind} {when}. At the end: {', '.join(last) or 'nothing'}")
    for what, count in counts.items():
        print(f"{what}: {count} of {len(orders)}")


def sound(files: Iterable[Path]) -> None:
    for file in files:
        found = _findings(file)
        counts = Counter(name for _, names in found for name in names)
        said = ", ".join(f"{name} in {count}" for name, count in counts.items())
        print(f"{file.stem}: {len(found)} iterations, {said or 'no finding'}")


def calibration(folder: Path) -> None:
    orders = [
        Order(
            folder / "sound" / f"{name} {CALIBRATION_SEED}.json", spec_of(setup, CALIBRATION_SEED)
        )
        for name, setup in CALIBRATION.items()
    ]
    _record_all(orders)
    sound(order.file for order in orders)
    spoilt(folder / "calibration", CALIBRATION, CALIBRATION_SEED)


def every_preset(folder: Path) -> None:
    orders = [
        Order(
            folder / "presets" / f"{path.stem} {seed}.json",
            preset(path.stem, seed=seed),
            *([PONG_STEPS] if path.stem == "ppo-pong" else []),
        )
        for path in sorted((ROOT / "examples").glob("*.yaml"))
        for seed in PRESET_SEEDS
    ]
    _record_all(order for order in orders if not order.needs_ray)
    if missing := [order for order in orders if not order.file.exists()]:
        record_on_ray(missing)
    sound(order.file for order in orders)


def record_on_ray(orders: Iterable[Order]) -> None:
    with running_rlweb() as rlweb:
        for order in orders:
            run = presets.trained(rlweb, order.spec)
            save(order.file, order.spec, rlweb.metrics(run["id"]), is_zero_sum=run["zero_sum"])


def _record_all(orders: Iterable[Order]) -> None:
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        pool.map(record, [order for order in orders if not order.file.exists()], chunksize=1)


def _findings(file: Path) -> list[tuple[float, list[str]]]:
    from benchmarks.diagnosis.scoring import diagnoses_of

    return [
        (steps, [check.kind.name for check, _ in diagnosis.findings])
        for steps, diagnosis in diagnoses_of(file)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["calibration", "spoilt", "presets", "cost"])
    parser.add_argument("folder", nargs="?", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ.update(DJANGO_SETTINGS_MODULE="rlweb.settings", RLWEB_DATA_DIR=temporary)
        django.setup()
        folder = given.folder or Path(temporary)
        if given.part == "calibration":
            calibration(folder)
        elif given.part == "spoilt":
            spoilt(folder / "scored", SCORED, SCORED_SEED)
        elif given.part == "presets":
            every_preset(folder)
        else:
            for slug, ratio in cost.speed_ratios():
                print(f"{slug}: {ratio:.3f} of the speed without the measuring")


if __name__ == "__main__":
    main()
