"""Writes what Tune chose for a trial into its run's spec, so that the spec trains that trial again.

The spec's `source` gives any one of the trials. So its `config` holds each setting that Tune
searches by name, and each that differs between the trials, such as one derived from another.
"""

from collections.abc import Collection
from typing import Any

from rlweb.runs.models import Job, Run
from rlweb.runs.services import setting_values
from rlweb.scripts.models import Experiment
from rlweb.scripts.services import algorithms
from trainer.algorithms import CUSTOM
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.fields.catalog import settings_of
from trainer.spec.paths import spec_from, values_of

NOT_YET_BUILT = BuiltConfig(algorithm=CUSTOM, class_name="A Tune trial", values={})
"""Stands for a function's Algorithm, until that trains."""
_ENV_CONFIG = "environment.env_config"
"""Its keys count one by one. The others may hold objects, which a spec cannot."""


def describe(experiment: Experiment, job: Job, built: BuiltConfig) -> None:
    """Gives a trial's run, and the job of this turn, the config that it is about to train."""
    values = _all_values(built)
    first = _all_values(BuiltConfig(**experiment.first_built)) if experiment.first_built else values
    varied = {
        path
        for path, value in values.items()
        if value != first.get(path) or any(_is_named(path, name) for name in experiment.searched)
    }
    new = varied - set(experiment.varied)
    experiment.first_built = experiment.first_built or built.model_dump()
    experiment.varied = sorted({*experiment.varied, *new})
    experiment.save(update_fields=["first_built", "varied"])

    run = Run.objects.get(jobs=job)
    spec = _with_values(run.spec | {"algorithm": built.algorithm}, built, experiment.varied)
    Job.objects.filter(pk=job.pk).update(spec=spec, built=built.model_dump())
    _store(run, spec, built)
    if new:
        for other in Run.with_deleted.filter(tune_trial__experiment=experiment).exclude(pk=run.pk):
            _add_to_earlier(other, new)


def _add_to_earlier(run: Run, paths: Collection[str]) -> None:
    built = BuiltConfig(**run.built)
    if built == NOT_YET_BUILT:
        return
    _store(run, _with_values(run.spec, built, paths), built)
    for job in run.jobs.exclude(parent=None):
        job.spec = _with_values(job.spec, BuiltConfig(**job.built), paths)
        job.save(update_fields=["spec"])


def _store(run: Run, spec: dict[str, Any], built: BuiltConfig) -> None:
    fields = algorithms.run_fields(spec, built)
    Run.with_deleted.filter(pk=run.pk).update(**fields)
    run.refresh_from_db(fields=list(fields))
    setting_values.index(run)


def _all_values(built: BuiltConfig) -> dict[str, Any]:
    settings = settings_of(built.algorithm)
    values = {path: setting.default for path, setting in settings.items() if not setting.ignored}
    values |= built.values
    env_config = values.pop(_ENV_CONFIG, None) or {}
    return values | {f"{_ENV_CONFIG}.{key}": value for key, value in env_config.items()}


def _is_named(path: str, name: str) -> bool:
    """Returns whether Tune's name, which has no section, is this setting's or a part of it."""
    return f"{name}.".startswith(f"{path.partition('.')[2]}.")


def _with_values(
    spec: dict[str, Any], built: BuiltConfig, paths: Collection[str]
) -> dict[str, Any]:
    config, values = values_of({"config": spec.get("config")}), _all_values(built)
    for path in sorted(values.keys() & paths):
        if path.startswith(f"{_ENV_CONFIG}."):
            key = path.removeprefix(f"{_ENV_CONFIG}.")
            config[_ENV_CONFIG] = config.get(_ENV_CONFIG, {}) | {key: values[path]}
        else:
            config[path] = values[path]
    return spec | spec_from(config)
