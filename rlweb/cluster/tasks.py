from contextlib import suppress

from rlweb.celery import app
from rlweb.cluster import selectors, services
from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.cluster.models import Heartbeat


@app.task
def note_use() -> None:
    """Leaves a Ray that is down alone, since each call to it could hold the worker up."""
    ray = selectors.heartbeat(Heartbeat.Component.RAY)
    if ray.is_fresh and not ray.down_since:
        with suppress(RayUnavailable):
            services.note_use(RayClient.configured().use())
