from rlweb.celery import app
from rlweb.cluster.client import RayClient
from rlweb.scheduler import ray_records, reconciler


@app.task
def reconcile() -> None:
    reconciler.reconcile(RayClient.configured())


@app.task
def clear_ray_records() -> None:
    ray_records.clear(RayClient.configured())
