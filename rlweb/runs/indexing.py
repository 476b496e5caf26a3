"""Keeps each run's settings in rows, so that a list reads no spec."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Q

from rlweb.runs.models import Run, SettingValue
from trainer.spec import reading
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.differences import leaves
from trainer.spec.model import Spec
from trainer.spec.paths import values_of
from trainer.spec.sweeping import VARIANT

PARAMS = "params"
_OWN_COLUMNS = ("name", "algorithm", "environment.env")


def text_of(value: Any) -> str:
    """Equal values have equal texts: 1 and 1.0 are one number."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return (str(value) if isinstance(value, str | float) else reading.write_inline(value))[:200]


def number_of(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and abs(value) < 1e308 else None


def rows_for(spec: Mapping[str, Any]) -> list[dict[str, Any]]:
    return _rows(values_of(spec))


def _rows(nested: dict[str, Any]) -> list[dict[str, Any]]:
    values = {path[:200]: value for path, value in leaves(nested)}
    return [
        {"path": path, "number": number_of(value), "text": text_of(value)}
        for path, value in values.items()
        if path not in _OWN_COLUMNS
    ]


def index(run: Run) -> None:
    run.setting_values.exclude(Q(path=VARIANT) | Q(path__startswith=f"{PARAMS}.")).delete()
    values = values_of(run.spec)
    if run.is_launched and values.keys() & {BATCH, PER_LEARNER, "learners.num_learners"}:
        # Each size follows from the other, so the one that is left out is not at its default.
        values |= {path: Spec(run.spec).effective(path) for path in (BATCH, PER_LEARNER)}
    add(run, values)


def add(run: Run, values: dict[str, Any]) -> None:
    """Beside its spec, a run may have its variant's name, or parameters that no spec can hold."""
    SettingValue.objects.bulk_create(SettingValue(run=run, **each) for each in _rows(values))
