"""Brings a data folder up to date."""

import fcntl
import gzip
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import CommandError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor


@contextmanager
def alone() -> Iterator[None]:
    """Keeps any other `rlweb up` or `rlweb restore` off the data folder."""
    with (settings.DATA_DIR / "up.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            where = f", at {settings.WIRING.url}" if settings.WIRING.url else ""
            raise CommandError(f"rlweb is already running on {settings.DATA_DIR}{where}.") from None
        yield


@contextmanager
def _in_turn() -> Iterator[None]:
    with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def migrate() -> None:
    with _in_turn():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)


@_in_turn()
def compress_plotly() -> None:
    """Writes Plotly.js and a compressed copy, which WhiteNoise serves: 1.4 MB for 4.7."""
    script = files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
    folder = settings.DATA_DIR / "static" / "plotly"
    served = folder / "plotly.min.js"
    if not served.exists() or served.read_bytes() != script:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "plotly.min.js.gz").write_bytes(gzip.compress(script))
        served.write_bytes(script)
