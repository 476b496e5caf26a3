from rlweb.celery import app
from rlweb.sweeps import services


@app.task
def advance() -> None:
    services.advance_all()
