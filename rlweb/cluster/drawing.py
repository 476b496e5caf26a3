"""Nodes as bars, one for each resource and each GPU card, divided among those who hold them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rlweb.cluster.placement import FreeResources, Holding, Node

_UNDRAWN = ("memory", "object_store_memory", "node:", "accelerator_type:")


@dataclass(frozen=True)
class Segment:
    holding: Holding
    amount: float
    percent: float
    is_planned: bool


@dataclass(frozen=True)
class Bar:
    label: str
    size: float
    segments: list[Segment]

    @property
    def used(self) -> float:
        return round(sum(segment.amount for segment in self.segments), 4)


@dataclass(frozen=True)
class Drawing:
    node: Node
    bars: list[Bar]


def draw(
    nodes: Sequence[Node], holdings: Sequence[Holding], planned: Sequence[Holding] = ()
) -> list[Drawing]:
    by_node = defaultdict(list)
    for index, holding in enumerate([*holdings, *planned]):
        by_node[holding.node].append((holding, index >= len(holdings)))
    return [Drawing(node, _bars(node, by_node[node.id])) for node in nodes]


def _bars(node: Node, holdings: list[tuple[Holding, bool]]) -> list[Bar]:
    bars: dict[str, Bar] = {}
    for name in sorted(node.resources, key=lambda name: (name not in ("CPU", "GPU"), name)):
        if name == "GPU":
            cards = (f"GPU {card}" for card in range(int(node.resources[name])))
            bars |= {label: Bar(label, 1, []) for label in cards}
        elif node.resources[name] and not name.startswith(_UNDRAWN):
            bars[name] = Bar(name, node.resources[name], [])
    free = FreeResources(node)
    for holding, is_planned in holdings:
        on_cards = {
            f"GPU {card}": min(holding.resources["GPU"], 1) for card in free.take(holding.resources)
        }
        for label, amount in (holding.resources | on_cards).items():
            if bar := bars.get(label):
                bar.segments.append(Segment(holding, amount, 100 * amount / bar.size, is_planned))
    return list(bars.values())
