from rlweb.celery import app
from rlweb.cluster.client import RayClient
from rlweb.runs import files, reconciler


@app.task
def reconcile() -> None:
    reconciler.reconcile(RayClient.configured())


@app.task
def remove_discarded() -> None:
    files.remove_discarded()
