from collections.abc import Sequence
from dataclasses import asdict

from django.utils import timezone

from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Node


def beat(part: Heartbeat.Part, nodes: Sequence[Node] = ()) -> None:
    seen = {"seen_at": timezone.now(), "nodes": [asdict(node) for node in nodes]}
    Heartbeat.objects.update_or_create(part=part, defaults=seen)


def forget_heartbeats() -> None:
    """So that parts which have just been stopped do not pass for alive. The nodes are kept."""
    Heartbeat.objects.update(seen_at=None)
