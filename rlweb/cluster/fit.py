"""Says in words why bundles cannot be placed."""

from collections.abc import Sequence

from rlweb.cluster.placement import Room, place, total
from rlweb.web.templatetags.figures import amounts
from trainer.spec.bundles import Bundle


def shortfall(bundles: Sequence[Bundle], strategy: str, rooms: Sequence[Room]) -> list[str]:
    """Empty if they can."""
    needs = [bundle.resources for bundle in bundles]
    if place(needs, strategy, rooms) is not None:
        return []
    free = total(room.free for room in rooms)
    if short := [
        f"{name}: needs {amount:g}, has {free.get(name, 0):g}"
        for name, amount in total(needs).items()
        if amount > free.get(name, 0)
    ]:
        return short
    for bundle in bundles:
        if not any(room.holds(bundle.resources) for room in rooms):
            return [f"No node has {amounts(bundle.resources)}, which {bundle.role} needs"]
    if strategy == "STRICT_PACK":
        return [f"STRICT_PACK needs one node with {amounts(total(needs))}, and there is none"]
    if strategy == "STRICT_SPREAD":
        return [f"STRICT_SPREAD needs a suitable node for each of the {len(bundles)} bundles"]
    return ["There is enough in total, but the bundles do not fit on the nodes and their GPU cards"]
