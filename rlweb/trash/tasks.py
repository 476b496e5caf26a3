from rlweb.celery import app
from rlweb.trash import services


@app.task
def remove_expired() -> None:
    services.remove_expired()
