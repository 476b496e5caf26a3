import os

from django.utils import timezone

from rlweb.cluster.models import FRESH_FOR, FailedPass, Heartbeat
from rlweb.cluster.placement import Holding, Node
from rlweb.cluster.use import NodeUse


def heartbeat(component: Heartbeat.Component) -> Heartbeat:
    return Heartbeat.objects.filter(part=component).first() or Heartbeat(part=component)


def failing_passes() -> list[FailedPass]:
    """Returns the tasks that keep failing. One failure, such as a lock's timeout, is not news."""
    return list(FailedPass.objects.filter(count__gt=1).order_by("task"))


def others() -> list[Holding]:
    """Returns the work on the cluster that is not this installation's, as last seen."""
    return [Holding(**holding) for holding in heartbeat(Heartbeat.Component.RAY).others]


def use_by_node() -> dict[str, NodeUse]:
    """Returns what each node really uses, or nothing if Ray has not said so lately."""
    ray = heartbeat(Heartbeat.Component.RAY)
    if ray.use_seen_at is None or timezone.now() - ray.use_seen_at > FRESH_FOR:
        return {}
    return {use["node"]: NodeUse(**use) for use in ray.use}


def nodes() -> list[Node]:
    """Returns the nodes that Ray last reported, or else the one that `rlweb up` would start."""
    if reported := heartbeat(Heartbeat.Component.RAY).nodes:
        return [Node(**node) for node in reported]
    import torch

    resources = {"CPU": float(os.cpu_count() or 1), "GPU": float(torch.cuda.device_count())}
    return [Node("this machine", {name: amount for name, amount in resources.items() if amount})]
