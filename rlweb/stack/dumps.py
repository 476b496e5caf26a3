"""The database as one file, and back. A dump is of one moment, and holds up no writer."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from django.core.management.base import CommandError
from django.db import connection


def dump(path: Path) -> None:
    if connection.vendor == "postgresql":
        _postgres("pg_dump", "--format=custom", f"--file={path}")
        return
    connection.ensure_connection()
    with closing(sqlite3.connect(path)) as copy:
        connection.connection.backup(copy)


def load(path: Path) -> None:
    """Loads a dump into a database with no tables. It is loaded whole, or not at all."""
    if connection.vendor == "postgresql":
        _postgres("pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(path))
        return
    connection.ensure_connection()
    with closing(sqlite3.connect(path)) as copy:
        copy.backup(connection.connection)


def _postgres(program: str, *arguments: str) -> None:
    from psycopg.conninfo import make_conninfo

    if not shutil.which(program):
        raise CommandError(f"With PostgreSQL this needs {program}, which is not on PATH.")
    given = connection.get_connection_params()
    plain = {name: value for name, value in given.items() if isinstance(value, str | int)}
    password = {"PGPASSWORD": str(plain.pop("password"))} if "password" in plain else {}
    done = subprocess.run(
        [program, f"--dbname={make_conninfo('', **plain)}", "--no-password", *arguments],
        env=os.environ | password,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise CommandError(" ".join(done.stderr.split())[:1000])
