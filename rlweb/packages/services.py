from collections.abc import Sequence
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import changeable_by
from rlweb.artifacts.locks import changing_code, unless_backing_up
from rlweb.datafolder import with_home
from rlweb.packages import selectors, store
from rlweb.packages.contents import Contents, Unacceptable
from rlweb.packages.folders import read_folder
from rlweb.packages.models import BRING_CODE, KnownEnvironment, KnownSource, Package, Snapshot
from rlweb.packages.reported import read_built, read_demand
from rlweb.web.errors import Conflict
from trainer.envs.agents import Agent
from trainer.envs.checks.figures import AgentFigures
from trainer.spec.model import Spec
from trainer.spec.validation.packages import environment_key, source_key


def require_permission(user: User) -> None:
    if not user.has_perm(BRING_CODE):
        raise PermissionDenied(
            f"{user} may not bring code. An administrator can grant that in the admin panel. "
            "A package that is already here can be launched without it."
        )


def bring(user: User, name: str, contents: Contents, project: Project | None = None) -> Snapshot:
    """Stores the files as the package's latest snapshot. Raises Unacceptable."""
    require_permission(user)
    return _store_snapshot(name, contents, user, _project_of_package(name, user, project))


def _project_of_package(name: str, user: User, project: Project | None) -> Project:
    """Returns the project that the package is in, or will be. Raises Unacceptable.

    A spec names a package and no project, so a package's name is unique on a server.
    """
    known = Package.objects.filter(name=name).first()
    if known and known.project not in changeable_by(user):
        raise Unacceptable(f"Another project has a package {name}. Choose another name.")
    if known and project not in (None, known.project):
        raise Unacceptable(
            f"The package {name} is in {known.project}. Choose that project, or another name."
        )
    return known.project if known else project_for(user, project)


def bring_again(user: User, snapshot: Snapshot, commit: str, *, is_modified: bool) -> None:
    """Makes a stored snapshot the latest, for a user who has the same files and sends none."""
    require_permission(user)
    project_for(user, snapshot.package.project)
    _make_latest(snapshot, user, commit, is_modified=is_modified)


def register_folder(user: User, name: str, folder: str, project: Project | None = None) -> Snapshot:
    """Makes a folder on the server a package. Only an administrator may. Raises Unacceptable."""
    if not user.is_superuser:
        raise PermissionDenied("Only an administrator can register a folder of the server's.")
    path = with_home(folder)
    if not path.is_absolute():
        raise Unacceptable("Give its whole path, from / or ~/.")
    snapshot = _store_snapshot(
        name, read_folder(path), user, _project_of_package(name, user, project)
    )
    Package.objects.filter(name=name).update(folder=str(path))
    return snapshot


def refresh(reference: str, user: User, among: QuerySet[Package]) -> None:
    """Takes a snapshot, if the package is a registered folder. Raises InvalidInput."""
    if found := selectors.folder_named(reference, among):
        package, contents = found
        _store_snapshot(package.name, contents, user, package.project)


def refresh_named_in(data: Any, user: User, project: Project) -> None:
    """Refreshes the package of a spec that has not been checked, unless the user only views."""
    if (reference := selectors.reference_in(data)) and project in changeable_by(user):
        refresh(reference, user, selectors.usable_in(project))


def _store_snapshot(name: str, contents: Contents, user: User, project: Project) -> Snapshot:
    listing = contents.listing
    with changing_code():
        for path, content in contents.files.items():
            store.write(listing[path][0], content)
        with transaction.atomic():
            snapshot, is_new = Snapshot.objects.get_or_create(
                package=Package.objects.get_or_create({"project": project}, name=name)[0],
                digest=contents.digest,
                defaults={
                    "files": {path: list(entry) for path, entry in listing.items()},
                    "file_count": len(listing),
                    "size": sum(size for _, size in listing.values()),
                    "left_out": contents.left_out,
                    "brought_by": user,
                    "brought_at": timezone.now(),
                },
            )
            _make_latest(snapshot, user, contents.commit, is_modified=contents.is_modified)
            if is_new:
                audit.note(user, "brought", f"the code {snapshot}", project)
    return snapshot


def _make_latest(snapshot: Snapshot, user: User, commit: str, *, is_modified: bool) -> None:
    changes: dict[str, Any] = {}
    if snapshot != selectors.snapshots_of(snapshot.package.name).first():
        changes |= {"brought_by": user, "brought_at": timezone.now()}
    # The first commit that holds exactly these files is the one to keep.
    if commit and (not snapshot.commit or (snapshot.is_modified and not is_modified)):
        changes |= {"commit": commit, "is_modified": is_modified}
    Snapshot.objects.filter(pk=snapshot.pk).update(**changes)
    snapshot.refresh_from_db(fields=list(changes))


def note_agents(snapshot: Snapshot, spec: Spec, agents: list[dict[str, Any]]) -> None:
    """Stores the agents that a job saw, for the editor, unless they cannot be read back."""
    try:
        known = [Agent.from_data(agent).to_data() for agent in agents]
    except (LookupError, TypeError, ValueError, AssertionError):
        return
    if known and not spec.has_source:  # A source may register any environment under any name.
        key = environment_key(spec, snapshot.digest)
        seen = {"snapshot": snapshot, "agents": known}
        KnownEnvironment.objects.update_or_create(key=key, defaults=seen)


def note_random_play(snapshot: Snapshot, spec: Spec, figures: list[dict[str, Any]]) -> None:
    """Adds a job's random play to what is known of its environment or its source."""
    try:
        stored = [AgentFigures.model_validate(one).model_dump() for one in figures]
    except ValueError:
        return
    key = (source_key if spec.has_source else environment_key)(spec, snapshot.digest)
    for model in (KnownEnvironment, KnownSource):
        model.objects.filter(key=key).update(random_play=stored)


def note_source(
    snapshot: Snapshot,
    spec: Spec,
    built: dict[str, Any],
    demand: dict[str, Any],
    agents: Sequence[dict[str, Any]] = (),
) -> None:
    """Stores what the spec's source builds with no override, unless that cannot be read back."""
    try:
        found = {
            "built": read_built(built).model_dump(),
            "demand": read_demand(demand).to_data(),
            "agents": [Agent.from_data(agent).to_data() for agent in agents],
        }
    except (Conflict, LookupError, TypeError, ValueError, AssertionError):
        return
    key = source_key(spec, snapshot.digest)
    KnownSource.objects.update_or_create(key=key, defaults={"snapshot": snapshot, **found})


def delete(package: Package, by: User) -> None:
    """Deletes a package with its snapshots. Raises ProtectedError while a run pins one."""
    package.delete()
    audit.note(by, "deleted", f"the package {package}", package.project)
    transaction.on_commit(_remove_unused_files)


def _remove_unused_files() -> None:
    with changing_code(), unless_backing_up() as may_remove:
        if may_remove:  # Else they go with the next package that is deleted.
            listings = Snapshot.objects.values_list("files", flat=True).iterator()
            store.keep_only({digest for files in listings for digest, _ in files.values()})
