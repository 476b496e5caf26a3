"""Keeps each run's settings in rows, so that a list reads no spec."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from rlweb.runs.models import Run, SettingValue
from trainer.algorithms import ALGORITHMS
from trainer.conversion.dumps import Dump
from trainer.spec import observations, yaml_io
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.differences import defaults_of, leaves
from trainer.spec.fields.catalog import settings_of
from trainer.spec.model import Spec
from trainer.spec.paths import values_of
from trainer.spec.sweeping import VARIANT

PARAMS = "params"
_OWN_COLUMNS = ("name", "algorithm", "environment.env")
_RUNNERS, _CLIP_REWARDS = "env_runners.num_env_runners", "environment.clip_rewards"


def text_of(value: Any) -> str:
    """Returns the value as text, which is the same for equal values such as 1 and 1.0."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return (str(value) if isinstance(value, str | float) else yaml_io.write_inline(value))[:200]


def number_of(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and abs(value) < 1e308 else None


@cache
def defaults(algorithm: str) -> dict[str, Any]:
    """Returns, by path, what a launched run trains with wherever it has no row."""
    return defaults_of(Spec({"algorithm": algorithm})) if algorithm in ALGORITHMS else {}


def rows_for(spec: Mapping[str, Any]) -> list[dict[str, Any]]:
    return rows_of(values_of(spec))


def rows_of(nested: dict[str, Any]) -> list[dict[str, Any]]:
    values = {path[:200]: value for path, value in leaves(nested)}
    return [
        {"path": path, "number": number_of(value), "text": text_of(value)}
        for path, value in values.items()
        if path not in _OWN_COLUMNS
    ]


def launched_values(data: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the spec's values that RLlib reads, and the values that follow from them."""
    spec = Spec(data)
    ignored = {path for path, setting in settings_of(spec.algorithm).items() if setting.ignored}
    given = {
        path: value
        for path, value in spec.values.items()
        if path not in ignored or spec.applies(path)
    }
    derived = {path: spec.effective(path) for path in (BATCH, PER_LEARNER, _RUNNERS)}
    derived[observations.FRAME_STACK] = observations.frames_of(spec)
    if spec.get(observations.ATARI) and spec.get(_CLIP_REWARDS) is None:
        derived[_CLIP_REWARDS] = True
    usual = defaults(spec.algorithm)
    return given | {
        path: value
        for path, value in derived.items()
        if path in usual and (path in given or value != usual[path])
    }


def with_both_batch_sizes(values: dict[str, Any]) -> dict[str, Any]:
    """Returns the values with both the total batch size and each learner's.

    Each size follows from the other, and in RLlib the size for each learner decides.
    """
    learners = values.get("learners.num_learners") or 1
    if number_of(learners) and number_of(values.get(PER_LEARNER)):
        return values | {BATCH: values[PER_LEARNER] * learners}
    if number_of(learners) and number_of(values.get(BATCH)):
        return values | {PER_LEARNER: values[BATCH] // learners}
    return values


def index(run: Run) -> None:
    """Replaces the run's rows with those of its spec."""
    run.setting_values.exclude(path=VARIANT).delete()
    add(run, launched_values(run.spec) if run.is_launched else values_of(run.spec))


def index_dump(run: Run, dump: Dump) -> None:
    """Replaces the rows of an imported or reported run.

    RLlib's defaults have changed, so such a run has a row for every value that is known.
    """
    run.setting_values.all().delete()
    add(run, with_both_batch_sizes(dump.settings | values_of(run.spec)))
    compared = {f"{PARAMS}.{key}"[:200] for key in dump.telling}
    SettingValue.objects.bulk_create(
        SettingValue(run=run, is_compared=row["path"] in compared, **row)
        for row in rows_of({PARAMS: dump.params})
    )


def add(run: Run, values: dict[str, Any]) -> None:
    """Sets these values, such as the name of the run's variant, and keeps its others."""
    SettingValue.objects.bulk_create(
        (SettingValue(run=run, **row) for row in rows_of(values)),
        update_conflicts=True,
        unique_fields=["run", "path"],
        update_fields=["number", "text"],
    )
