import sqlite3
from contextlib import closing

from django.conf import settings

from rlweb.celery import app


@app.task
def sweep_broker() -> None:
    """kombu's SQLite transport marks a message as delivered, and never deletes it."""
    _, is_sqlite, path = settings.WIRING.broker_url.partition("sqla+sqlite:///")
    if is_sqlite:
        with closing(sqlite3.connect(path, timeout=30)) as broker, broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")
