from rlweb.celery import app
from rlweb.cluster.client import RayClient
from rlweb.runs import reconciler


@app.task
def reconcile() -> None:
    reconciler.reconcile(RayClient.configured())
