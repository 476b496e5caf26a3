import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from django.db.models import QuerySet
from django.http import Http404

from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import projects_of, sources_of
from rlweb.packages import parsing, requirements, store
from rlweb.packages.contents import Contents, Unacceptable
from rlweb.packages.folders import read_folder
from rlweb.packages.models import KnownEnvironment, KnownSource, Package, Snapshot
from rlweb.web.errors import InvalidInput
from trainer.envs.agents import Agent
from trainer.envs.checks.figures import AgentFigures
from trainer.spec import yaml_io
from trainer.spec.blocks.code import PACKAGE
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.building.bundles import Demand
from trainer.spec.model import Spec
from trainer.spec.problems import suggest
from trainer.spec.validation import packages

_MAX_SPEC_FILES = 100


def snapshots_of(name: str) -> QuerySet[Snapshot]:
    """Returns a package's snapshots, the latest first."""
    found = Snapshot.objects.filter(package__name=name).select_related("package")
    return found.defer("files", "left_out").order_by("-brought_at", "-pk")


def packages_of(user: User) -> QuerySet[Package]:
    return Package.objects.filter(project__in=projects_of(user))


def usable_in(project: Project | None) -> QuerySet[Package]:
    return Package.objects.filter(project__in=sources_of(project))


def snapshot_named(reference: str, among: QuerySet[Package]) -> Snapshot:
    """Returns the snapshot `name` or `name@digest`.

    Raises LookupError, with a message for the user.
    """
    name, _, digest = reference.partition("@")
    if found := snapshots_of(name).filter(package__in=among, digest__startswith=digest).first():
        return found
    names = list(among.order_by("name").values_list("name", flat=True))
    if name in names:
        raise LookupError(f"{name} has no snapshot {digest}.")
    fault = f"There is no package {name}.{suggest(name, names)}" if name else "Name the package."
    raise LookupError(f"{fault} Bring one on the Code page, or with --code FOLDER.")


def snapshot_or_404(user: User, reference: str) -> Snapshot:
    try:
        return snapshot_named(reference, packages_of(user))
    except LookupError:
        raise Http404 from None


def snapshot_in(spec: Mapping[str, Any], among: QuerySet[Package]) -> Snapshot | None:
    """Returns the snapshot that a checked spec names, if it names one."""
    try:
        return snapshot_named(spec["code"]["package"], among)
    except LookupError:
        return None


def reference_in(data: Any) -> str:
    """Returns the package that a spec names, if any. The spec need not have been checked."""
    code = data.get("code") if isinstance(data, dict) else None
    return str(code.get("package", "")).strip() if isinstance(code, dict) else ""


def folder_named(reference: str, among: QuerySet[Package]) -> tuple[Package, Contents] | None:
    """Returns the package and its files, if it is a registered folder. Raises InvalidInput."""
    name, is_pinned, _ = reference.partition("@")
    package = among.exclude(folder="").filter(name=name.replace("\0", " ")).first()
    if package is None:
        return None
    try:
        return package, read_folder(Path(package.folder))
    except Unacceptable as error:
        if is_pinned:
            return None
        raise InvalidInput({PACKAGE: [f"{package.folder}: {error}"]}) from None


def content_of(snapshot: Snapshot, path: str) -> bytes:
    return store.read(snapshot.files[path][0])


def requirements_of(snapshot: Snapshot) -> requirements.Requirements:
    """Returns the snapshot's requirements. Raises ValueError."""
    return requirements.read(snapshot.files, partial(content_of, snapshot), snapshot.digest)


def specs_in(snapshot: Snapshot) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the path and the data of each of the snapshot's files that is a spec."""
    paths = [path for path in snapshot.files if path.endswith((".yaml", ".yml", ".json"))]
    for path in sorted(paths, key=lambda path: (path.count("/"), path))[:_MAX_SPEC_FILES]:
        if snapshot.files[path][1] > yaml_io.MAX_BYTES:
            continue
        try:
            content = content_of(snapshot, path)
            may_be_one = re.search(b"algorithm|source", content.replace(b"\0", b""))
            data = yaml_io.read(content) if may_be_one else None
        except yaml_io.Unreadable:
            continue
        if isinstance(data, dict) and _is_spec(data):
            yield path, data


def _is_spec(data: dict[str, Any]) -> bool:
    source = data.get("source")
    has_source = isinstance(source, dict) and bool(source.keys() & {"script", "function"})
    return has_source or {"algorithm", "config"} <= data.keys()


def parsed(snapshot: Snapshot) -> packages.Package:
    return _parsed(snapshot.pk, snapshot.package.name, snapshot.digest)


@lru_cache(maxsize=32)
def _parsed(pk: int, name: str, digest: str) -> packages.Package:
    snapshot = Snapshot.objects.get(pk=pk)
    return parsing.parse(name, digest, snapshot.files, partial(content_of, snapshot))


class Stored:
    """The packages that a project may use, as a spec's check asks for them."""

    def __init__(self, project: Project | None = None) -> None:
        self._project = project

    def find(self, reference: str) -> packages.Package:
        snapshot = snapshot_named(reference, usable_in(self._project))
        is_latest = snapshot == snapshots_of(snapshot.package.name).first()
        return replace(parsed(snapshot), is_latest=is_latest)

    def agents(self, key: str) -> tuple[Agent, ...]:
        known = KnownEnvironment.objects.filter(key=key).defer("random_play").first()
        return tuple(map(Agent.from_data, known.agents)) if known else ()

    def random_play(self, key: str) -> tuple[AgentFigures, ...]:
        for model in (KnownEnvironment, KnownSource):
            for stored in model.objects.filter(key=key).values_list("random_play", flat=True):
                return tuple(AgentFigures(**figures) for figures in stored)
        return ()

    def reading(self, key: str) -> packages.Reading | None:
        known = KnownSource.objects.filter(key=key).defer("random_play").first()
        if known is None:
            return None
        agents = tuple(map(Agent.from_data, known.agents))
        return packages.Reading(BuiltConfig(**known.built), Demand.from_data(known.demand), agents)


def reading_of(spec: Spec, snapshot: Snapshot) -> packages.Reading | None:
    """Returns what the spec's source builds in this snapshot, if a job has read it."""
    return Stored().reading(packages.source_key(spec, snapshot.digest))


class Unstored(Stored):
    """A folder's files, to check a spec against without keeping them."""

    def __init__(self, name: str, contents: Contents) -> None:
        files = contents.files
        self._package = parsing.parse(name, contents.digest, files, files.__getitem__)

    def find(self, reference: str) -> packages.Package:
        return self._package


def as_a_launch_would_find(data: Any, project: Project) -> Stored:
    """Returns the packages for a spec's check. A registered folder is read, and nothing is kept."""
    reference = reference_in(data)
    if "@" not in reference and (found := folder_named(reference, usable_in(project))):
        return Unstored(reference, found[1])
    return Stored(project)
