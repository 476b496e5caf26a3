import sqlite3
from contextlib import closing
from typing import Any

from celery import Task
from celery.signals import task_failure, task_success
from django.conf import settings

from rlweb.celery import app
from rlweb.cluster import services
from rlweb.stack import worker_memory

_idle_watch = worker_memory.IdleWatch()


@task_failure.connect
def _note_failure(sender: "Task[Any, Any]", exception: BaseException, **_: Any) -> None:
    if sender.name in settings.CELERY_BEAT_SCHEDULE:  # Only those run again, and may clear it.
        services.note_failed_pass(sender.name, exception)


@task_success.connect
def _note_success(sender: "Task[Any, Any]", **_: Any) -> None:
    services.note_good_pass(sender.name)


@app.task
def sweep_broker() -> None:
    """Deletes delivered messages, which kombu's SQLite transport only marks as delivered."""
    _, is_sqlite, path = settings.WIRING.broker_url.partition("sqla+sqlite:///")
    if is_sqlite:
        with closing(sqlite3.connect(path, timeout=30)) as broker, broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")


@app.task
def give_back_memory() -> None:
    if _idle_watch.holds_unused_rllib():
        worker_memory.start_afresh()
