"""Lets a pass over many rows hold up neither other writers nor the rows after a faulty one."""

import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import connection

TURN_S = 1.0
"""How long a task works at one thing before the worker's other tasks get their turn."""
_LONGEST_PAUSE_S = 0.2

T = TypeVar("T")


def paced(items: Iterable[T]) -> Iterator[T]:
    """Yields the items to a loop that writes, and pauses after each for as long as it took.

    SQLite does not queue the writers that wait for its one lock: they try again every tenth of a
    second. Without the pauses they would find it taken until the loop had ended.
    """
    for item in items:
        began = time.monotonic()
        yield item
        if connection.vendor == "sqlite" and not connection.in_atomic_block:
            time.sleep(min(time.monotonic() - began, _LONGEST_PAUSE_S))


def in_steps(step: Callable[[], bool], seconds: float = TURN_S) -> None:
    """Calls `step`, a short transaction, until it returns False or the time is up."""
    deadline = time.monotonic() + seconds
    for _ in paced(itertools.count()):
        if not step() or time.monotonic() >= deadline:
            return


class DeferredErrors:
    """Lets a pass go on past a row that raises. The errors are raised again at its end."""

    def __init__(self) -> None:
        self._errors: list[Exception] = []

    def __enter__(self) -> "DeferredErrors":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._errors and kind is None:
            raise ExceptionGroup("The pass left some rows out.", self._errors)

    @contextmanager
    def catching(self, label: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logging.getLogger(__name__).exception("The worker could not attend to %s.", label)
            self._errors.append(error)
