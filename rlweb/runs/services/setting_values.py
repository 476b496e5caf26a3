"""Keeps each run's settings in rows, so that a list reads no spec."""

from typing import Any

from rlweb.runs.indexing import PARAMS, launched_values, rows_of, with_both_batch_sizes
from rlweb.runs.models import Change, Run, SettingValue
from rlweb.runs.selectors.changes import CHANGED, made_in_training, spec_in_force
from trainer.conversion.dumps import Dump
from trainer.spec.fields.field_overrides import SEED
from trainer.spec.paths import values_of
from trainer.spec.sweeping import VARIANT


def index(run: Run) -> None:
    """Replaces the run's rows with those of its spec, as far as its job has confirmed changes."""
    run.setting_values.exclude(path=VARIANT).delete()
    changes = list(run.changes.all())
    spec = spec_in_force(run, changes)
    is_known = run.is_launched and not spec.is_unread
    add(run, launched_values(spec.data, spec.built) if is_known else values_of(run.spec))
    if spec.built and not run.has_seed:  # With no row, it would be taken to have drawn the seed 0.
        add(run, {SEED: spec.get(SEED)})
    if made := [change for change in made_in_training(run, changes) if not change.is_stop]:
        _add_history(run, made)


def _add_history(run: Run, made: list[Change]) -> None:
    """Keeps the run apart, in a comparison, from those that had its latest settings all along."""
    history: dict[str, list[str]] = {}
    for change in made:
        # A comparison names a setting by the last part of its path.
        name = f"earlier_{change.path.partition('.')[2]}"
        path = ".".join(filter(None, (CHANGED, change.module, name)))
        history.setdefault(path, []).append(f"{change.before_text} until {change.env_steps:,}")
    add(run, {path: f"{', '.join(earlier)} env steps" for path, earlier in history.items()})
    SettingValue.objects.create(run=run, is_compared=False, **rows_of({CHANGED: len(made)})[0])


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
