"""Builds a job's `runtime_env` and command, for the embedded cluster or one without rlweb."""

import hashlib
import io
import os
import shlex
import sys
import zipfile
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from django.conf import settings

from rlweb.cluster import uploads
from rlweb.cluster.client import RayClient
from trainer import renaming
from trainer.envs.registry import MODULES_VARIABLE
from trainer.forking import client as fork_client

_IN_EVERY_PROCESS = {
    # RLlib keeps agents in sets, so with several agents a seed repeats only if their order does.
    "PYTHONHASHSEED": "0",
    # Each worker reads this for itself. Without it, an actor that has no GPU sees every card.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",
    # Otherwise, of lines from several actors that differ only in their numbers, most are dropped.
    "RAY_DEDUP_LOGS": "0",
}


def job_variables(*, is_embedded: bool) -> dict[str, str]:
    """Returns the variables that each process of each job gets, beside those of its node."""
    given = {name: os.environ[name] for name in [MODULES_VARIABLE] if name in os.environ}
    # Our own Ray runs with a HOME of its own, and none of our variables; see stack/ray_head.py.
    return _IN_EVERY_PROCESS | given | ({"HOME": str(Path.home())} if is_embedded else {})


def with_trainer(
    ray: RayClient, wait_s: float = uploads.WAIT_S, package: str = renaming.NAME
) -> dict[str, Any]:
    """Returns the `runtime_env` of a job that imports `trainer` by the name `package`.

    It may raise `uploads.StillUploading`.
    """
    variables = job_variables(is_embedded=settings.WIRING.is_embedded)
    if settings.WIRING.is_embedded and package == renaming.NAME:
        return {"env_vars": variables}
    name, archive = _archive(package)
    uploads.provide(ray, name, lambda: archive, wait_s)
    return {"env_vars": variables, "py_modules": [f"gcs://{name}"]}


def entrypoint(
    module: str, arguments: Sequence[str], runtime_env: dict[str, Any], *, may_fork: bool = False
) -> str:
    """Returns a job's command. With `may_fork`, it starts through the fork server if it can."""
    # For requirements, Ray makes a virtual environment and puts its Python first on PATH.
    if not settings.WIRING.is_embedded or "pip" in runtime_env:
        python = ["python"]
    else:
        python = fork_client.command() if may_fork else [sys.executable]
    return "exec " + shlex.join([*python, "-m", module, *arguments])


@cache
def _archive(package: str) -> tuple[str, bytes]:
    """Returns a zip of all that a job needs besides what comes with RLlib and torch."""
    if package == renaming.NAME:
        ours = _source_of(package)
    else:  # Each process then finds the project's own `trainer`, whatever it imports first.
        ours = renaming.renamed_files() | {"sitecustomize.py": f"import {package}\n".encode()}
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w") as archive:
        for path, source in (ours | _source_of("docstring_parser")).items():
            archive.writestr(zipfile.ZipInfo(path), source, zipfile.ZIP_DEFLATED)  # It has no date.
    content = written.getvalue()
    return f"_ray_pkg_trainer_{hashlib.sha256(content).hexdigest()[:32]}.zip", content


def _source_of(package: str) -> dict[str, bytes]:
    folder = Path(str(files(package)))
    paths = sorted(folder.rglob("*.py"))
    return {path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in paths}
