"""Brings a data folder up to date."""

import fcntl
import gzip
import shutil
from importlib.resources import files

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor


def migrate() -> None:
    with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)


def compress_plotly() -> None:
    """WhiteNoise serves the compressed copy that lies beside a static file: 1.4 MB for 4.7."""
    script = files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
    folder = settings.DATA_DIR / "static" / "plotly"
    served = folder / "plotly.min.js"
    if not served.exists() or served.read_bytes() != script:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "plotly.min.js.gz").write_bytes(gzip.compress(script))
        served.write_bytes(script)
