"""Says where a run's bundles would be placed, or why they do not fit."""

from collections.abc import Sequence

from rlweb.cluster.placement import APPLE_GPU, FreeResources, place, total
from rlweb.web.templatetags.figures import amounts
from trainer.spec.building.bundles import Demand

_APPLE = "RLlib cannot use the Apple GPU that Ray has found, since it takes every GPU for CUDA"


def find_placement(demand: Demand, free_by_node: Sequence[FreeResources]) -> list[str] | None:
    """Returns a node's id for each bundle, and then for each need outside the bundles.

    Returns None if they do not all fit.
    """
    placed = place([bundle.resources for bundle in demand.bundles], demand.strategy, free_by_node)
    if placed is None or not demand.outside:
        return placed
    remaining = {free.id: free.copy() for free in free_by_node}
    for bundle, node in zip(demand.bundles, placed, strict=True):
        remaining[node].take(bundle.resources)
    placed_outside = place([need.resources for need in demand.outside], "PACK", remaining.values())
    return None if placed_outside is None else placed + placed_outside


def shortfall(demand: Demand, free_by_node: Sequence[FreeResources]) -> list[str]:
    """Returns the reasons why the demand does not fit, or an empty list if it fits."""
    if find_placement(demand, free_by_node) is not None:
        return []
    free = total(node.free for node in free_by_node)
    outside = total(need.resources for need in demand.outside)
    short = []
    for name, amount in total(need.resources for need in demand.everything).items():
        if amount > free.get(name, 0):
            line = f"{name}: needs {amount:g}, has {free.get(name, 0):g}"
            if name in outside:
                line += f" ({outside[name]:g} for Ray Data, outside the bundles)"
            short.append(line)
    if short:
        lacks_gpus = any(line.startswith("GPU:") for line in short)
        return [*short, _APPLE] if lacks_gpus and free.get(APPLE_GPU) else short
    for bundle in demand.everything:
        if not any(node.holds(bundle.resources) for node in free_by_node):
            return [f"No node has {amounts(bundle.resources)}, which {bundle.role} needs"]
    needs = [bundle.resources for bundle in demand.bundles]
    if place(needs, demand.strategy, free_by_node):
        return [f"The bundles leave no node with the {amounts(outside)} that Ray Data needs"]
    if demand.strategy == "STRICT_PACK":
        return [f"STRICT_PACK needs one node with {amounts(total(needs))}, and there is none"]
    if demand.strategy == "STRICT_SPREAD":
        return [f"STRICT_SPREAD needs a suitable node for each of the {len(needs)} bundles"]
    return ["There is enough in total, but the bundles do not fit on the nodes and their GPU cards"]
