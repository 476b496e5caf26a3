"""Places bundles on nodes the way Ray's scheduler does: greedily, node by node and card by card."""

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


def total(each: Iterable[Resources]) -> dict[str, float]:
    units: Counter[str] = Counter()
    for resources in each:
        units.update(_units(resources))
    return {name: amount / _UNIT for name, amount in units.items()}


class Room:
    """What is free on one node."""

    def __init__(self, node: Node) -> None:
        self.id = node.id
        self._free = Counter(_units(node.resources))
        self._cards = [_UNIT] * (self._free["GPU"] // _UNIT)

    def copy(self) -> "Room":
        twin = Room(Node(self.id, {}))
        twin._free, twin._cards = self._free.copy(), self._cards.copy()
        return twin

    @property
    def free(self) -> dict[str, float]:
        return {name: max(amount, 0) / _UNIT for name, amount in self._free.items()}

    def holds(self, resources: Resources) -> bool:
        needs = _units(resources)
        enough = all(self._free[name] >= amount for name, amount in needs.items())
        return enough and ("GPU" not in needs or self._cards_for(needs["GPU"]) is not None)

    def take(self, resources: Resources) -> list[int]:
        """Returns the GPU cards that it goes on."""
        needs = _units(resources)
        cards = self._cards_for(needs.get("GPU", 0)) or []
        for card in cards:
            self._cards[card] -= min(needs["GPU"], _UNIT)
        self._free.subtract(needs)
        return cards

    def score(self, resources: Resources) -> float:
        """Ray prefers the node that the bundle would leave emptiest."""
        return sum(1 - amount / self._free[name] for name, amount in _units(resources).items())

    def _cards_for(self, amount: int) -> list[int] | None:
        """Whole GPUs need untouched cards. A part of one goes on the fullest card that has room."""
        wanted = -(-amount // _UNIT)
        with_room = [i for i, free in enumerate(self._cards) if free >= min(amount, _UNIT)]
        chosen = sorted(with_room, key=lambda i: self._cards[i])[:wanted]
        return chosen if len(chosen) == wanted else None


def rooms_in(nodes: Iterable[Node], holdings: Iterable[Holding] = ()) -> list[Room]:
    free_by_node = {node.id: Room(node) for node in nodes}
    for holding in holdings:
        if holding.node in free_by_node:
            free_by_node[holding.node].take(holding.resources)
    return list(free_by_node.values())


def place(
    bundles: Sequence[Resources], strategy: str, free_by_node: Iterable[Room]
) -> list[str] | None:
    """The id of the node for each bundle, or None if Ray would leave them pending."""
    unused = [room.copy() for room in free_by_node]
    free = total(room.free for room in unused)
    if any(amount > free.get(name, 0) for name, amount in total(bundles).items()):
        return None
    custom = sorted({name for bundle in bundles for name in bundle} - {"CPU", "GPU", "memory"})
    scarcest_first = ["GPU", *custom, "memory", "CPU"]
    waiting = sorted(
        range(len(bundles)), key=lambda i: [-bundles[i].get(name, 0) for name in scarcest_first]
    )
    if strategy == "STRICT_PACK":
        whole = (room for room in unused if len(_fill(room, bundles, waiting)) == len(bundles))
        return next(([room.id] * len(bundles) for room in whole), None)

    used: list[Room] = []
    placed: dict[int, str] = {}
    while waiting:
        bundle = bundles[waiting[0]]
        room = _best(bundle, unused)
        if room:
            unused.remove(room)
            used.append(room)
        elif strategy == "SPREAD":
            room = _best(bundle, used)
        if room is None:
            return None
        taken = _fill(room, bundles, waiting if strategy == "PACK" else waiting[:1])
        placed |= dict.fromkeys(taken, room.id)
        waiting = [i for i in waiting if i not in placed] if len(taken) > 1 else waiting[1:]
    return [placed[index] for index in range(len(bundles))]


def _best(bundle: Resources, free_by_node: Iterable[Room]) -> Room | None:
    possible = (room for room in free_by_node if room.holds(bundle))
    return max(possible, key=lambda room: room.score(bundle), default=None)


def _fill(room: Room, bundles: Sequence[Resources], candidates: Iterable[int]) -> list[int]:
    taken = []
    for index in candidates:
        if room.holds(bundles[index]):
            room.take(bundles[index])
            taken.append(index)
    return taken
