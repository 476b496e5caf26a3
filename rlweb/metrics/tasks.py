from rlweb.celery import app
from rlweb.metrics import services


@app.task
def pack() -> None:
    services.pack_due()
