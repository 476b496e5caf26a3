from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from rlweb.cluster.models import FailedPass, Heartbeat
from rlweb.cluster.placement import Holding, Node
from rlweb.cluster.use import NodeUse


def beat(component: Heartbeat.Component, nodes: Sequence[Node] = ()) -> None:
    seen = {
        "seen_at": timezone.now(),
        "down_since": None,
        "nodes": [asdict(node) for node in nodes],
    }
    Heartbeat.objects.update_or_create(part=component, defaults=seen)


def miss(component: Heartbeat.Component) -> timedelta:
    """Records that it did not answer, and returns how long it is known to have been down."""
    last = Heartbeat.objects.get_or_create(part=component)[0]
    now = timezone.now()
    Heartbeat.objects.filter(part=component, down_since=None).update(down_since=now)
    return now - (last.down_since or now)


def note_others(holdings: Sequence[Holding]) -> None:
    seen = {"others": [asdict(holding) for holding in holdings], "others_seen_at": timezone.now()}
    Heartbeat.objects.filter(part=Heartbeat.Component.RAY).update(**seen)


def note_use(nodes: Sequence[NodeUse]) -> None:
    seen = {"use": [asdict(node) for node in nodes], "use_seen_at": timezone.now()}
    Heartbeat.objects.filter(part=Heartbeat.Component.RAY).update(**seen)


def note_failed_pass(task: str, error: BaseException) -> None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    words = f"{type(error).__name__}: {error}"[:1000].replace("\0", "")
    words = words.encode(errors="replace").decode()
    FailedPass.objects.update_or_create(
        task=task,
        create_defaults={"error": words},
        defaults={"error": words, "count": F("count") + 1},
    )


def note_good_pass(task: str) -> None:
    if (failed := FailedPass.objects.filter(task=task)).exists():  # Reading takes no write lock.
        failed.delete()


def forget_heartbeats() -> None:
    """Clears the heartbeats, so that components which were just stopped do not look alive.

    The nodes are kept.
    """
    Heartbeat.objects.update(seen_at=None, down_since=None, others=[], others_seen_at=None)
    FailedPass.objects.all().delete()
