import io
import shutil
from dataclasses import dataclass

from django.conf import settings
from django.db import DatabaseError, connection
from django.template.defaultfilters import filesizeformat, pluralize
from kombu import Connection
from kombu.exceptions import OperationalError

from rlweb.artifacts.store import store
from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import total
from rlweb.cluster.selectors import failing_passes, heartbeat
from rlweb.datafolder import Wiring
from rlweb.web.templatetags.figures import amounts

MIN_FREE_BYTES = 10 * 1024 * 1024


@dataclass(frozen=True)
class Finding:
    part: str
    is_up: bool
    detail: str
    advice: str = ""


def stored_health() -> dict[str, bool]:
    """Returns which parts are up, from the database alone, so that anyone may ask often."""
    try:
        return {
            "database": True,
            "worker": heartbeat(Heartbeat.Component.WORKER).is_fresh and not failing_passes(),
            "ray": heartbeat(Heartbeat.Component.RAY).is_fresh,
        }
    except DatabaseError:
        return {"database": False}


def broker_answers(url: str) -> bool:
    try:
        with Connection(url, connect_timeout=2) as connection:
            connection.ensure_connection(max_retries=0)
    except OperationalError:
        return False
    return True


def findings() -> list[Finding]:
    stored = stored_health()
    free = shutil.disk_usage(settings.DATA_DIR).free
    is_redis = settings.WIRING.broker_url.startswith("redis")
    if Wiring.given().broker_url:
        broker_advice = "Check the Redis at RLWEB_REDIS_URL."
    else:
        broker_advice = _restart_advice("redis" if is_redis else "worker")
    return [
        Finding("Web server", is_up=True, detail="It served this page."),
        Finding(
            "Database",
            stored["database"] and free > MIN_FREE_BYTES,
            f"{connection.display_name}. {settings.DATA_DIR} has {filesizeformat(free)} free.",
            "Check that the disk is not full, and that the data folder can be written to.",
        ),
        Finding(
            "Broker",
            bool(settings.WIRING.broker_url) and broker_answers(settings.WIRING.broker_url),
            "Redis" if is_redis else "A SQLite file",
            f"Runs in training carry on, but none will start. {broker_advice}",
        ),
        _worker(is_up=stored.get("worker", False), has_database=stored["database"]),
        _ray(),
        *([_bucket()] if settings.STORAGE_URL else []),
    ]


def _bucket() -> Finding:
    """Writes an object and deletes it, since a bucket that can be read may still refuse uploads."""
    advice = (
        "Runs train on, but hold back their results from their next checkpoint on. "
        "Check the bucket, RLWEB_STORAGE_URL and the AWS credentials."
    )
    try:
        store().put("health-check", io.BytesIO())
        store().delete("health-check")
    except Exception as error:  # boto3 is an extra, so its errors cannot be named here.
        return Finding("Stored files", is_up=False, detail=str(error), advice=advice)
    return Finding("Stored files", is_up=True, detail=settings.STORAGE_URL)


def _worker(*, is_up: bool, has_database: bool) -> Finding:
    if has_database and (failing := failing_passes()):
        errors = [
            f"{failed.task} has failed {failed.count:,} times in a row, with {failed.error}"
            for failed in failing
        ]
        log = settings.DATA_DIR / "logs" / "worker.log"
        where = log if log.exists() else "the worker's standard error"
        advice = (
            f"Runs in training carry on, and the worker keeps trying. The traceback is in {where}."
        )
        return Finding("Worker", is_up=False, detail="\n".join(errors), advice=advice)
    return Finding(
        "Worker",
        is_up,
        "Celery. It starts queued runs, and notices jobs that have died.",
        "Runs in training carry on, but none will start. " + _restart_advice("worker"),
    )


def _ray() -> Finding:
    advice = "Nothing can train, and queued runs wait. " + _restart_advice("ray")
    if not settings.WIRING.is_embedded:
        advice = "Queued runs wait. Check the cluster, RLWEB_RAY_ADDRESS and RLWEB_RAY_TOKEN."
    try:
        nodes = RayClient.configured().nodes()
    except RayUnavailable as error:
        return Finding("Ray", is_up=False, detail=str(error), advice=advice)
    have = total(node.resources for node in nodes)
    shown = amounts({name: have[name] for name in ("CPU", "GPU") if name in have})
    return Finding("Ray", bool(nodes), f"{len(nodes)} node{pluralize(len(nodes))}: {shown}", advice)


def _restart_advice(log: str) -> str:
    if not (settings.DATA_DIR / "logs" / f"{log}.log").exists():
        return "Start it with `rlweb up`, or a worker alone with `rlweb worker`."
    return (
        "rlweb up restarts a part that exits. If this lasts more than a minute, read "
        f"{settings.DATA_DIR}/logs/{log}.log, then stop rlweb up with Ctrl-C and start it again."
    )
