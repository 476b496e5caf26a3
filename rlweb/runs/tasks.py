from rlweb.celery import app
from rlweb.cluster.client import RayClient
from rlweb.runs import deletion, files, ray_records, reconciler
from rlweb.web.passes import in_steps


@app.task
def reconcile() -> None:
    reconciler.reconcile(RayClient.configured())


@app.task
def remove_discarded() -> None:
    files.remove_discarded()


@app.task
def remove_deleted() -> None:
    in_steps(deletion.remove_some)


@app.task
def clear_ray_records() -> None:
    ray_records.clear(RayClient.configured())
