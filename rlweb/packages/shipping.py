"""A snapshot as Ray's `runtime_env`."""

from typing import Any

from rlweb.packages import layout, selectors
from rlweb.packages.archives import write_zip
from rlweb.packages.models import Snapshot
from trainer.own import FOLDER_PREFIX


def archive_name(snapshot: Snapshot) -> str:
    """Each node unpacks it once, into a folder of this name."""
    return f"{FOLDER_PREFIX}{snapshot.digest[:32]}.zip"


def archive(snapshot: Snapshot) -> bytes:
    hidden = tuple(layout.shadowing(snapshot.files))
    paths = (path for path in snapshot.files if not path.startswith(hidden))
    return write_zip({p: selectors.content_of(snapshot, p) for p in paths}, compressed=False)


def runtime_env(snapshot: Snapshot, *, with_requirements: bool) -> dict[str, Any]:
    found: dict[str, Any] = {"working_dir": f"gcs://{archive_name(snapshot)}", "env_vars": {}}
    if layout.has_sources(snapshot.files):
        found["env_vars"]["PYTHONPATH"] = layout.SOURCES  # Each process starts in the package.
    if with_requirements and (lines := selectors.requirements_of(snapshot).lines):
        found["pip"] = {"packages": lines}
    return found
