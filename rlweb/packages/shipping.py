"""A snapshot as Ray's `runtime_env`."""

import hashlib
from typing import Any

from rlweb.packages import layout, selectors
from rlweb.packages.archives import write_zip
from rlweb.packages.models import Snapshot
from trainer.user_code import FOLDER_PREFIX


def archive_name(submission_id: str) -> str:
    """Returns the name of a job's zip of its code, and so of the code's folder on a node.

    Each job has its own, so that none can rewrite another's files.
    """
    return f"{FOLDER_PREFIX}{hashlib.sha256(submission_id.encode()).hexdigest()[:32]}.zip"


def archive(snapshot: Snapshot, *, with_own_trainer: bool = False) -> bytes:
    hidden = tuple(layout.shadowing(snapshot.files))
    if not with_own_trainer:
        hidden += tuple(layout.shadowing_trainer(snapshot.files))
    paths = (path for path in snapshot.files if not path.startswith(hidden))
    return write_zip(
        {path: selectors.content_of(snapshot, path) for path in paths}, compressed=False
    )


def runtime_env(snapshot: Snapshot, name: str, *, with_requirements: bool) -> dict[str, Any]:
    found: dict[str, Any] = {"working_dir": f"gcs://{name}", "env_vars": {}}
    if layout.has_sources(snapshot.files):
        found["env_vars"]["PYTHONPATH"] = layout.SOURCES  # Each process starts in the package.
    if with_requirements and (lines := selectors.requirements_of(snapshot).lines):
        found["pip"] = {"packages": lines}
    return found
