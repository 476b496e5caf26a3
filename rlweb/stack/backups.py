"""A backup is a zip of the data folder and the stored files, with a dump of the database."""

import contextlib
import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from rlweb.alerts.models import Delivery
from rlweb.artifacts.locks import backing_up
from rlweb.artifacts.store import CODE, DATASETS, FOLDERS, REPORTS, RUNS, store
from rlweb.cluster.services import forget_heartbeats
from rlweb.datasets.models import DataSet
from rlweb.files.models import File
from rlweb.packages import store as code
from rlweb.packages.models import Snapshot
from rlweb.policies.models import OnnxModel, Replay
from rlweb.reports.selectors import frozen_keys
from rlweb.runs.models import LIVE, Checkpoint, Job, RayRecord, State
from rlweb.runs.services import lifecycle
from rlweb.stack import dumps, preparation
from rlweb.web.zips import open_zip

FORMAT = 1
MANIFEST, DATABASE, FILES = "rlweb-backup.json", "database", "files"
INTERRUPTED = "It was live when the backup was made. Resume carries it on."

_TRANSIENT = ("*.lock", "rlweb.sqlite3*", "wiring.json", "processes.json", "logs", "static", "tmp*")
"""At the top of the data folder: what belongs to one start of one installation."""


def back_up(target: Path) -> set[str]:
    """Writes a backup, and returns the keys that rows name and the store lacks.

    The dump comes first. No file is removed meanwhile, so each that it names is then found.
    """
    if target.exists():
        raise CommandError(f"{target} exists already. Give a new name.")
    if target.resolve().is_relative_to(settings.DATA_DIR):
        raise CommandError("Write the backup outside the data folder.")
    applied = sorted(MigrationLoader(connection).applied_migrations)
    if not applied:
        raise CommandError(
            f"There is nothing to back up: rlweb has not been used in {settings.DATA_DIR}."
        )
    manifest = {"format": FORMAT, "database": connection.display_name, "migrations": applied}
    with backing_up(), tempfile.TemporaryDirectory(dir=target.parent) as folder:
        dumps.dump(dump := Path(folder, DATABASE))
        needed, keys = _needed_keys(), set(store().all_keys())
        if needed and not needed & keys:
            raise CommandError(
                f"None of the files that the database names, such as {min(needed)}, is in "
                f"{settings.STORAGE_URL or settings.DATA_DIR}. Set RLWEB_STORAGE_URL as the server "
                "has it. If the files are lost, delete their runs and packages first."
            )
        (draft := Path(folder, "draft.zip")).touch(0o600)
        with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
            archive.writestr(MANIFEST, json.dumps(manifest))
            archive.write(dump, DATABASE, zipfile.ZIP_DEFLATED, compresslevel=1)
            for path in _own_files_in(settings.DATA_DIR):
                with contextlib.suppress(FileNotFoundError):  # A draft, since given its name.
                    archive.write(settings.DATA_DIR / path, FILES / path)
            for key in sorted(keys):
                with contextlib.suppress(FileNotFoundError):
                    _add_stored_file(archive, key)
        draft.replace(target)
    return needed - keys


def _needed_keys() -> set[str]:
    """Returns the keys that rows name, but for replay buffers, which an older database lacks."""
    listings = Snapshot.objects.values_list("files", flat=True).iterator()
    has_files = File._meta.db_table in connection.introspection.table_names()
    return {
        *(File.objects.values_list("key", flat=True) if has_files else ()),
        *Checkpoint.objects.values_list("path", flat=True),
        *DataSet.objects.filter(path__startswith=f"{DATASETS}/").values_list("path", flat=True),
        *OnnxModel.objects.values_list("path", flat=True),
        *(key for pair in Replay.objects.values_list("trace", "video") for key in pair if key),
        *frozen_keys(),
        *(code.key_of(digest) for files in listings for digest, _ in files.values()),
    }


def _add_stored_file(archive: zipfile.ZipFile, key: str) -> None:
    with (
        contextlib.closing(store().stream(key)) as source,
        archive.open(f"{FILES}/{key}", "w", force_zip64=True) as copy,
    ):
        shutil.copyfileobj(source, copy)


def _own_files_in(folder: Path) -> Iterator[Path]:
    """Yields the files of a data folder that are not the store's, such as the secret key."""
    for top in sorted(folder.iterdir()):
        if not any(map(top.match, (*_TRANSIENT, *FOLDERS))):
            for path in top.rglob("*") if top.is_dir() else [top]:
                if path.is_file():
                    yield path.relative_to(folder)


def restore(source: Path) -> int:
    """Restores a backup, only into a new installation, and returns how many runs were live."""
    with preparation.alone(), tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as name:
        if _is_in_use():
            place = "RLWEB_DATA_DIR to a new folder"
            if connection.vendor != "sqlite":
                place += " and RLWEB_DATABASE_URL to an empty database"
            raise CommandError(
                f"This installation is not new, and nothing is overwritten. Set {place}."
            )
        if any(store().all_keys()):
            place = (
                "RLWEB_STORAGE_URL to a new prefix"
                if settings.STORAGE_URL
                else "RLWEB_DATA_DIR to a new folder"
            )
            raise CommandError(
                f"Files are stored here already, and nothing is overwritten. Set {place}."
            )
        unpack(source, unpacked := Path(name))
        _store_files(unpacked / FILES)
        dumps.load(unpacked / DATABASE)
        for path in list(_own_files_in(unpacked / FILES)):
            (settings.DATA_DIR / path).parent.mkdir(parents=True, exist_ok=True)
            (unpacked / FILES / path).replace(settings.DATA_DIR / path)
        (settings.DATA_DIR / "secret").chmod(0o600)
        preparation.migrate()
        _drop_what_came_after_the_dump()
        return _disown_live_jobs()


def _is_in_use() -> bool:
    """Returns whether there are tables, or files: the database may be elsewhere, or gone."""
    has_files = any(path != Path("secret") for path in _own_files_in(settings.DATA_DIR))
    has_sqlite = connection.vendor != "sqlite" and (settings.DATA_DIR / "rlweb.sqlite3").exists()
    return has_files or has_sqlite or bool(connection.introspection.table_names())


def unpack(source: Path, folder: Path) -> None:
    try:
        with open_zip(source) as archive:
            if not {MANIFEST, DATABASE, f"{FILES}/secret"} <= set(archive.namelist()):
                raise CommandError(f"{source} is a zip, but not one that `rlweb backup` wrote.")
            _verify(json.loads(archive.read(MANIFEST)))
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise CommandError(f"{source} is damaged, or is no backup: {error}") from None


def _verify(manifest: dict[str, object]) -> None:
    known = [list(migration) for migration in MigrationLoader(None).disk_migrations]
    applied = manifest.get("migrations")
    if (
        manifest.get("format") != FORMAT
        or not isinstance(applied, list)
        or any(migration not in known for migration in applied)
    ):
        raise CommandError("The backup was made by a later rlweb. Upgrade this one first.")
    if manifest.get("database") != connection.display_name:
        advice = "Unset" if manifest.get("database") == "SQLite" else "Set"
        raise CommandError(
            f"The backup is of {manifest.get('database')}. {advice} RLWEB_DATABASE_URL."
        )


def _store_files(folder: Path) -> None:
    """Moves a backup's files into the store. A failure leaves it empty, for another attempt."""
    try:
        patterns = (f"{CODE}/*/*", f"{RUNS}/*/*/*", f"{DATASETS}/*/*", f"{REPORTS}/*/*/*")
        for path in [path for pattern in patterns for path in folder.glob(pattern)]:
            with path.open("rb") as file:
                store().put(path.relative_to(folder).as_posix(), file)
            path.unlink()
    except BaseException:
        for stored in FOLDERS:
            store().remove(stored)
        raise


def _drop_what_came_after_the_dump() -> None:
    named = _needed_keys() | set(Checkpoint.objects.values_list("buffer_path", flat=True))
    for key, _ in [
        *store().files_in(RUNS),
        *store().files_in(DATASETS),
        *store().files_in(REPORTS),
    ]:
        if key not in named:
            store().delete(key)


@transaction.atomic
def _disown_live_jobs() -> int:
    """Marks the live jobs as stopped, and returns how many were training.

    They are left alone on Ray: the original installation may still run them, and send webhooks.
    """
    live = list(Job.objects.filter(state__in=LIVE))
    for job in live:
        is_run = job.kind == Job.Kind.TRAIN
        lifecycle.move(
            job, LIVE, State.STOPPED, INTERRUPTED if is_run else "A backup was restored."
        )
    Job.objects.update(token_digest=None, is_announced=True)
    RayRecord.objects.all().delete()
    Delivery.objects.update(due_at=None)
    forget_heartbeats()
    return sum(job.kind == Job.Kind.TRAIN for job in live)
