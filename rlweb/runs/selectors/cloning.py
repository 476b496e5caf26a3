"""The spec that trains again what a run trained."""

from typing import Any

from rlweb.packages.selectors import reading_of
from rlweb.runs.models import Job, Run
from rlweb.web.errors import Conflict
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.fields.catalog import settings_of
from trainer.spec.model import MERGED, Spec
from trainer.spec.paths import spec_from, values_of
from trainer.spec.problems import Problems
from trainer.spec.validation.sources import read_overrides


def spec_to_repeat(run: Run) -> dict[str, Any]:
    """Returns the run's spec, with overrides for the values in which it differs from its source.

    A source gives the first config that it builds, and a script may build others. Raises Conflict
    if they differ in more than overrides can say.
    """
    spec = run.parsed_spec
    if spec.built is None or (first := _first_built(run)) is None:
        return run.spec
    problems = Problems()
    overrides = _overrides_between(Spec(run.spec, built=first), spec, problems)
    read_overrides(spec_from(overrides).get("config", {}), spec.algorithm, first, problems)
    unlike = _unlike_code(first, spec.built) or list(problems.errors)
    if unlike:
        raise Conflict(
            f"{run.name} differs from the first Algorithm that its script builds, in "
            f"{', '.join(unlike)}. No override can say that, so a spec cannot train it. "
            "Run the script again, or move this config into a function and name that as the source."
        )
    return Spec(spec_from(values_of(run.spec) | overrides)).to_data() if overrides else run.spec


def _first_built(run: Run) -> BuiltConfig | None:
    """Returns what the run's source builds: as it was read, or as the run's script built it."""
    if run.snapshot and (reading := reading_of(run.parsed_spec, run.snapshot)):
        return reading.built
    script = run.jobs.exclude(parent=None).values("parent")
    for built in Job.objects.filter(parent__in=script).order_by("pk").values_list("built")[:20]:
        if built[0].get("values"):  # A function that Tune runs has none until it builds one.
            return BuiltConfig(**built[0])
    return None


def _unlike_code(first: BuiltConfig, built: BuiltConfig) -> list[str]:
    if (first.algorithm, first.class_name) != (built.algorithm, built.class_name):
        return [f"its class, {built.class_name}"]
    paths = dict.fromkeys([*first.code, *built.code])
    return [path for path in paths if first.code.get(path) != built.code.get(path)]


def _overrides_between(first: Spec, trained: Spec, problems: Problems) -> dict[str, Any]:
    settings = settings_of(trained.algorithm)
    given = values_of(trained.data)
    overrides = {}
    for path in dict.fromkeys([*first.values, *trained.values]):
        was, now = first.get(path), trained.get(path)
        if path in settings:
            was, now = first.effective(path), trained.effective(path)
        if was == now:
            continue
        if path in MERGED:
            overrides[path] = (given.get(path) or {}) | _changed_keys(was or {}, now or {})
            if Spec(spec_from(overrides), built=first.built).get(path) != (now or {}):
                problems.error(path, "An override cannot take a key away.")
        elif path == PER_LEARNER and path not in trained.values:
            overrides[BATCH] = trained.effective(BATCH)
        elif path in trained.values or path in settings:
            overrides[path] = now
        else:
            problems.error(path, "An override cannot take a key away.")
    return overrides


def _changed_keys(was: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the keys that are alike, since a value there may be only an object's name."""
    return {key: value for key, value in now.items() if key not in was or was[key] != value}
