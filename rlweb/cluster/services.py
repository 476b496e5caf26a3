from collections.abc import Sequence
from dataclasses import asdict

from django.utils import timezone

from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Holding, Node


def beat(part: Heartbeat.Part, nodes: Sequence[Node] = ()) -> None:
    seen = {"seen_at": timezone.now(), "nodes": [asdict(node) for node in nodes]}
    Heartbeat.objects.update_or_create(part=part, defaults=seen)


def note_others(holdings: Sequence[Holding]) -> None:
    seen = {"others": [asdict(each) for each in holdings], "others_seen_at": timezone.now()}
    Heartbeat.objects.filter(part=Heartbeat.Part.RAY).update(**seen)


def forget_heartbeats() -> None:
    """So that parts which have just been stopped do not pass for alive. The nodes are kept."""
    Heartbeat.objects.update(seen_at=None, others=[], others_seen_at=None)
