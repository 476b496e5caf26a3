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
from trainer.envs.registry import MODULES_VARIABLE

_UPLOADED_PACKAGES = ("trainer", "docstring_parser")
"""These are pure Python. All else that a job needs comes with RLlib and torch."""
_IN_EVERY_PROCESS = {
    # RLlib keeps agents in sets, so with several agents a seed repeats only if their order does.
    "PYTHONHASHSEED": "0",
    # Each worker reads this for itself. Without it, an actor that has no GPU sees every card.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",
    # Otherwise, of lines from several actors that differ only in their numbers, most are dropped.
    "RAY_DEDUP_LOGS": "0",
}


def with_trainer(ray: RayClient, wait_s: float = uploads.WAIT_S) -> dict[str, Any]:
    """Returns the `runtime_env` of a job. It may raise `uploads.StillUploading`."""
    given = {name: os.environ[name] for name in [MODULES_VARIABLE] if name in os.environ}
    variables = _IN_EVERY_PROCESS | given
    if settings.WIRING.is_embedded:
        # Ray itself runs with a HOME of its own, and none of our variables; see stack/ray_head.py.
        return {"env_vars": variables | {"HOME": str(Path.home())}}
    name, archive = _archive()
    uploads.provide(ray, name, lambda: archive, wait_s)
    return {"env_vars": variables, "py_modules": [f"gcs://{name}"]}


def entrypoint(module: str, arguments: Sequence[str], runtime_env: dict[str, Any]) -> str:
    # For requirements, Ray makes a virtual environment and puts its Python first on PATH.
    is_ours = settings.WIRING.is_embedded and "pip" not in runtime_env
    return "exec " + shlex.join([sys.executable if is_ours else "python", "-m", module, *arguments])


@cache
def _archive() -> tuple[str, bytes]:
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w") as archive:
        for folder in (Path(str(files(package))) for package in _UPLOADED_PACKAGES):
            for path in sorted(folder.rglob("*.py")):
                undated = zipfile.ZipInfo(path.relative_to(folder.parent).as_posix())
                archive.writestr(undated, path.read_bytes(), zipfile.ZIP_DEFLATED)
    content = written.getvalue()
    return f"_ray_pkg_trainer_{hashlib.sha256(content).hexdigest()[:32]}.zip", content
