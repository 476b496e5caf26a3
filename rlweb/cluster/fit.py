"""Where all that a run needs would go, or in words why it cannot."""

from collections.abc import Sequence

from rlweb.cluster.placement import APPLE_GPU, Room, place, total
from rlweb.web.templatetags.figures import amounts
from trainer.spec.building.bundles import Demand

_APPLE = "RLlib cannot use the Apple GPU that Ray has found, since it takes every GPU for CUDA"


def seats(demand: Demand, free_by_node: Sequence[Room]) -> list[str] | None:
    """A node's id for each bundle, and then for each thing needed outside the bundles."""
    placed = place([each.resources for each in demand.bundles], demand.strategy, free_by_node)
    if placed is None or not demand.outside:
        return placed
    left = {room.id: room.copy() for room in free_by_node}
    for bundle, node in zip(demand.bundles, placed, strict=True):
        left[node].take(bundle.resources)
    beside = place([each.resources for each in demand.outside], "PACK", left.values())
    return beside and placed + beside


def shortfall(demand: Demand, free_by_node: Sequence[Room]) -> list[str]:
    """Empty if it fits."""
    if seats(demand, free_by_node) is not None:
        return []
    free = total(room.free for room in free_by_node)
    outside = total(each.resources for each in demand.outside)
    if short := [
        f"{name}: needs {amount:g}, has {free.get(name, 0):g}"
        + (f" ({outside[name]:g} for Ray Data, outside the bundles)" if name in outside else "")
        for name, amount in total(each.resources for each in demand.everything).items()
        if amount > free.get(name, 0)
    ]:
        lacks_gpus = any(line.startswith("GPU:") for line in short)
        return [*short, _APPLE] if lacks_gpus and free.get(APPLE_GPU) else short
    for bundle in demand.everything:
        if not any(room.holds(bundle.resources) for room in free_by_node):
            return [f"No node has {amounts(bundle.resources)}, which {bundle.role} needs"]
    needs = [each.resources for each in demand.bundles]
    if place(needs, demand.strategy, free_by_node):
        return [f"The bundles leave no node with the {amounts(outside)} that Ray Data needs"]
    if demand.strategy == "STRICT_PACK":
        return [f"STRICT_PACK needs one node with {amounts(total(needs))}, and there is none"]
    if demand.strategy == "STRICT_SPREAD":
        return [f"STRICT_SPREAD needs a suitable node for each of the {len(needs)} bundles"]
    return ["There is enough in total, but the bundles do not fit on the nodes and their GPU cards"]
