import pytest

from rlweb.cluster.fit import shortfall
from rlweb.cluster.placement import FreeResources, Node
from trainer.spec.building.bundles import Bundle, Demand

CPU = {"CPU": 1}


@pytest.mark.parametrize(
    ("nodes", "bundles", "strategy", "reason"),
    [
        ([{"CPU": 2}], [CPU] * 2, "PACK", None),
        ([{"CPU": 1}], [{"CPU": 0.1}] * 10, "PACK", None),
        ([{"CPU": 2}], [CPU] * 3, "PACK", "CPU: needs 3, has 2"),
        ([{"CPU": 2}], [{"GPU": 1}], "PACK", "GPU: needs 1, has 0"),
        ([{"CPU": 2}] * 2, [{"CPU": 3}], "PACK", "No node has 3 CPU"),
        ([{"CPU": 3}] * 2, [{"CPU": 2}] * 3, "PACK", "enough in total"),
        ([{"GPU": 2}], [{"GPU": 0.6}] * 3, "PACK", "GPU cards"),
        ([{"CPU": 2}] * 2, [CPU] * 3, "STRICT_PACK", "one node with 3 CPU"),
        ([{"CPU": 2}] * 2, [CPU] * 3, "STRICT_SPREAD", "each of the 3 bundles"),
        ([{"CPU": 2}] * 2, [CPU] * 3, "SPREAD", None),
    ],
)
def test_fit_is_decided_by_node_and_card(nodes, bundles, strategy, reason):
    free_by_node = [FreeResources(Node(str(index), node)) for index, node in enumerate(nodes)]
    found = shortfall(
        Demand(tuple(Bundle("role", each) for each in bundles), strategy), free_by_node
    )
    assert (reason in found[0]) if reason else (found == [])
