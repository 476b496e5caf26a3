"""The specs that one can start from or compare: runs, presets, and an algorithm's defaults."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404

from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import projects_of
from rlweb.experiments.models import SavedPreset
from rlweb.experiments.presets import presets
from rlweb.packages import selectors as packages
from rlweb.runs.selectors.runs import runs_of
from trainer.algorithms import DEFAULT_ALGORITHM
from trainer.envs.recipe import CODE
from trainer.spec import sweeping
from trainer.spec.blocks.code import PACKAGE
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.model import Spec
from trainer.spec.paths import changed
from trainer.spec.validation.checking import check

LATEST_RUNS = 200


@dataclass(frozen=True)
class Source:
    key: str
    """Such as `run-7`, `saved-2` or `preset-ppo-cartpole`."""
    label: str
    spec: dict[str, Any]
    project: Project | None = None
    built: BuiltConfig | None = None


def saved_presets_of(user: User) -> QuerySet[SavedPreset]:
    return SavedPreset.objects.filter(project__in=projects_of(user)).order_by("name")


def source_or_404(user: User, key: str) -> Source:
    kind, _, name = key.partition("-")
    if kind == "preset" and name in presets():
        return Source(key, presets()[name].data["name"], presets()[name].data)
    if not (name.isascii() and name.isdigit() and len(name) < 19):
        raise Http404
    if kind == "run":
        run = get_object_or_404(runs_of(user), pk=name)
        return Source(
            key, f"Run {run.pk}: {run.name}", run.spec, run.project, run.parsed_spec.built
        )
    saved = get_object_or_404(saved_presets_of(user), pk=name if kind == "saved" else 0)
    return Source(key, saved.name, saved.spec, saved.project)


def with_built(source: Source) -> Spec:
    """Returns its spec, with what the spec's own `source` builds if that is known."""
    spec = Spec(source.spec, built=source.built)
    if spec.is_unread and not sweeping.is_sweep(source.spec):
        return check(source.spec, packages=packages.Stored(source.project)).spec or spec
    return spec


def start_in_package(user: User, reference: str, path: str | None) -> Source:
    """Returns a spec file of the package, or a new spec on its environment if it has just one."""
    snapshot = packages.snapshot_or_404(user, reference)
    if path is None:
        envs = [name for name, role in packages.parsed(snapshot).names().items() if role == "env"]
        data = changed(
            {"algorithm": DEFAULT_ALGORITHM}, {ENV: CODE + envs[0] if len(envs) == 1 else None}
        )
    elif not (data := dict(packages.specs_in(snapshot)).get(path, {})):
        raise Http404
    return Source("", reference, changed(data, {PACKAGE: reference}), snapshot.package.project)


def sources_by_kind(user: User) -> dict[str, dict[str, str]]:
    """Returns the labels of the specs that can be compared, by kind and key."""
    runs = runs_of(user).order_by("-pk").values_list("pk", "name")[:LATEST_RUNS]
    return {
        "Runs": {f"run-{pk}": f"Run {pk}: {name}" for pk, name in runs},
        "Saved presets": {f"saved-{preset.pk}": preset.name for preset in saved_presets_of(user)},
        "Built-in presets": {f"preset-{slug}": p.data["name"] for slug, p in presets().items()},
    }
