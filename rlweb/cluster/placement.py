"""Places bundles on nodes the way Ray's scheduler does: greedily, node by node and card by card."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

Resources = Mapping[str, float]

APPLE_GPU = "Apple GPU"
"""Ray counts one as a `GPU`. Under this name, no bundle is placed on it."""

_UNIT = 10_000
"""Ray counts resources in ten-thousandths, so that fractions add up exactly."""


@dataclass(frozen=True)
class Node:
    id: str
    resources: dict[str, float]
    name: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.id[:6]})" if self.name else self.id


@dataclass(frozen=True)
class Holding:
    """Resources that some piece of work has on one node."""

    holder: str
    part: str
    node: str
    resources: dict[str, float]
    run: int | None = None
    """None for work that is not one of this installation's runs."""


def _units(resources: Resources) -> dict[str, int]:
    return {name: units for name, amount in resources.items() if (units := round(amount * _UNIT))}


def total(amounts: Iterable[Resources]) -> dict[str, float]:
    units: Counter[str] = Counter()
    for resources in amounts:
        units.update(_units(resources))
    return {name: amount / _UNIT for name, amount in units.items()}


class FreeResources:
    """The resources that are free on one node, with each GPU counted as a card of its own."""

    def __init__(self, node: Node) -> None:
        self.id = node.id
        self._free = Counter(_units(node.resources))
        self._cards = [_UNIT] * (self._free["GPU"] // _UNIT)

    def copy(self) -> "FreeResources":
        copied = FreeResources(Node(self.id, {}))
        copied._free = self._free.copy()
        copied._cards = self._cards.copy()
        return copied

    @property
    def free(self) -> dict[str, float]:
        return {name: max(amount, 0) / _UNIT for name, amount in self._free.items()}

    def holds(self, resources: Resources) -> bool:
        needs = _units(resources)
        enough = all(self._free[name] >= amount for name, amount in needs.items())
        return enough and ("GPU" not in needs or self._cards_for(needs["GPU"]) is not None)

    def take(self, resources: Resources) -> list[int]:
        """Subtracts the resources, and returns the indices of the GPU cards that they go on."""
        needs = _units(resources)
        cards = self._cards_for(needs.get("GPU", 0)) or []
        for card in cards:
            self._cards[card] -= min(needs["GPU"], _UNIT)
        self._free.subtract(needs)
        return cards

    def score(self, resources: Resources) -> float:
        """Returns how empty the bundle would leave the node. Ray prefers the highest score."""
        return sum(1 - amount / self._free[name] for name, amount in _units(resources).items())

    def _cards_for(self, amount: int) -> list[int] | None:
        """Returns the cards for this amount of GPU, or None if too few are free.

        Whole GPUs need untouched cards. A part of one goes on the fullest card that has room.
        """
        wanted = math.ceil(amount / _UNIT)
        with_room = [i for i, free in enumerate(self._cards) if free >= min(amount, _UNIT)]
        chosen = sorted(with_room, key=lambda i: self._cards[i])[:wanted]
        return chosen if len(chosen) == wanted else None


def free_resources_of(
    nodes: Iterable[Node], holdings: Iterable[Holding] = ()
) -> list[FreeResources]:
    """Returns what is free on each node beside the holdings. With none, the cluster is idle."""
    free_by_node = {node.id: FreeResources(node) for node in nodes}
    for holding in holdings:
        if holding.node in free_by_node:
            free_by_node[holding.node].take(holding.resources)
    return list(free_by_node.values())


def place(
    bundles: Sequence[Resources], strategy: str, free_by_node: Iterable[FreeResources]
) -> list[str] | None:
    """Returns the id of the node for each bundle, or None if Ray would leave them pending."""
    unused = [node.copy() for node in free_by_node]
    free_in_total = total(node.free for node in unused)
    if any(amount > free_in_total.get(name, 0) for name, amount in total(bundles).items()):
        return None
    custom = sorted({name for bundle in bundles for name in bundle} - {"CPU", "GPU", "memory"})
    scarcest_first = ["GPU", *custom, "memory", "CPU"]
    waiting = sorted(
        range(len(bundles)), key=lambda i: [-bundles[i].get(name, 0) for name in scarcest_first]
    )
    if strategy == "STRICT_PACK":
        fitting = (node for node in unused if len(_fill(node, bundles, waiting)) == len(bundles))
        return next(([node.id] * len(bundles) for node in fitting), None)

    used: list[FreeResources] = []
    placed: dict[int, str] = {}
    while waiting:
        bundle = bundles[waiting[0]]
        node = _best_node(bundle, unused)
        if node:
            unused.remove(node)
            used.append(node)
        elif strategy == "SPREAD":
            node = _best_node(bundle, used)
        if node is None:
            return None
        taken = _fill(node, bundles, waiting if strategy == "PACK" else waiting[:1])
        placed |= dict.fromkeys(taken, node.id)
        waiting = [i for i in waiting if i not in placed] if len(taken) > 1 else waiting[1:]
    return [placed[index] for index in range(len(bundles))]


def _best_node(bundle: Resources, free_by_node: Iterable[FreeResources]) -> FreeResources | None:
    possible = (node for node in free_by_node if node.holds(bundle))
    return max(possible, key=lambda node: node.score(bundle), default=None)


def _fill(
    node: FreeResources, bundles: Sequence[Resources], candidates: Iterable[int]
) -> list[int]:
    """Puts the candidate bundles on the node while they fit, and returns their indices."""
    taken = []
    for index in candidates:
        if node.holds(bundles[index]):
            node.take(bundles[index])
            taken.append(index)
    return taken
