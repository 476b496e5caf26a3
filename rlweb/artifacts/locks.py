"""Locks that keep stored files from being removed while they are needed.

They hold across all of an installation's processes, and end with the process that holds them. With
PostgreSQL they are the database's, so that web servers need no shared folder.
"""

import fcntl
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections


def backing_up() -> AbstractContextManager[bool]:
    """Holds back all removal, so that each file that a dump of the database names can be found."""
    return _lock("backup", exclusive=True)


def unless_backing_up() -> AbstractContextManager[bool]:
    """Yields whether stored files may be removed now. It never waits."""
    return _lock("backup", exclusive=False)


def changing_code() -> AbstractContextManager[bool]:
    """Keeps new code files from being removed as unused before their snapshot's row is written."""
    return _lock("code", exclusive=True)


def _lock(name: str, *, exclusive: bool) -> AbstractContextManager[bool]:
    """An exclusive lock is waited for. A shared one yields False if it cannot be had at once."""
    lock = _database_lock if connection.vendor == "postgresql" else _file_lock
    return lock(name, exclusive=exclusive)


@contextmanager
def _file_lock(name: str, *, exclusive: bool) -> Iterator[bool]:
    with (settings.DATA_DIR / f"{name}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True


@contextmanager
def _database_lock(name: str, *, exclusive: bool) -> Iterator[bool]:
    """The lock has a connection of its own, so that no transaction's end or failure touches it."""
    function = "pg_advisory_lock" if exclusive else "pg_try_advisory_lock_shared"
    number = zlib.crc32(f"rlweb {name}".encode())
    separate = connections.create_connection(DEFAULT_DB_ALIAS)
    with closing(separate), separate.cursor() as cursor:
        cursor.execute(f"SELECT {function}(%s)", [number])
        try:
            yield exclusive or cursor.fetchone()[0]
        finally:
            cursor.execute("SELECT pg_advisory_unlock_all()")  # Closing frees it only a bit later.
