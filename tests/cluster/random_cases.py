"""Asks the planner and a real Ray of several nodes about the same random specs. Prints both."""

import json
import random

import ray
from ray.cluster_utils import Cluster

from rlweb.cluster.fit import find_placement
from rlweb.cluster.placement import Node, free_resources_of, total
from trainer.spec.building.bundles import demand_of
from trainer.spec.fields import field_overrides
from trainer.spec.model import Spec
from trainer.spec.paths import spec_from

NODES = [
    {"num_cpus": 8},
    {"num_cpus": 4, "num_gpus": 1, "resources": {"sim": 1}},
    {"num_cpus": 6, "num_gpus": 2},
    {"num_cpus": 3, "num_gpus": 1, "resources": {"sim": 2, "disk": 1}},
]
QUOTAS = {"fits": 45, "by totals only": 40, "not by totals": 15}
READY_WITHIN_S = 3


def random_spec(draw):
    pick = draw.choice
    values = {
        "algorithm": pick(["PPO", "APPO"]),
        "environment.env": "CartPole-v1",
        "resources.placement_strategy": pick(field_overrides.STRATEGIES),
        "resources.num_cpus_for_main_process": pick([1, 1, 2, 5]),
        "env_runners.num_env_runners": draw.randint(0, 6),
        "env_runners.num_cpus_per_env_runner": pick([0.5, 1, 1, 2, 3]),
        "env_runners.num_gpus_per_env_runner": pick([0, 0, 0, 0.25, 0.6]),
        "env_runners.custom_resources_per_env_runner": pick([{}, {}, {"sim": 1}, {"sim": 0.5}]),
        "learners.num_learners": draw.randint(0, 3),
        "learners.num_cpus_per_learner": pick(["auto", 1, 2, 5]),
        "learners.num_gpus_per_learner": pick([0, 0.5, 0.7, 1, 1, 2]),
        "learners.custom_resources_per_learner": pick([{}, {}, {}, {"disk": 1}]),
        "evaluation.evaluation_num_env_runners": pick([0, 0, 1]),
    }
    return Spec(spec_from(values))


def cases(nodes):
    """Drawn until there are enough of each sort. Ray has no say in which are kept."""
    draw, left, has = random.Random(0), dict(QUOTAS), total(node.resources for node in nodes)
    while any(left.values()):
        demand = demand_of(random_spec(draw))
        needs = total(each.resources for each in demand.bundles)
        sort = "by totals only" if all(has[k] >= n for k, n in needs.items()) else "not by totals"
        sort = "fits" if find_placement(demand, free_resources_of(nodes)) else sort
        if left[sort]:
            left[sort] -= 1
            yield sort, demand


def is_ready(demand):
    group = ray.util.placement_group([each.resources for each in demand.bundles], demand.strategy)
    ready = bool(ray.wait([group.ready()], timeout=READY_WITHIN_S)[0])
    ray.util.remove_placement_group(group)
    return ready


def main():
    from tests.installation import wait_for

    cluster = Cluster()
    try:
        for index, node in enumerate(NODES):
            options = {} if index else {"include_dashboard": False}
            cluster.add_node(object_store_memory=80 * 2**20, **node, **options)
        ray.init(address=cluster.address, log_to_driver=False)
        nodes = [Node(each["NodeID"], each["Resources"]) for each in ray.nodes()]
        whole, found = ray.cluster_resources(), []
        for sort, demand in cases(nodes):
            wait_for(lambda: ray.available_resources() == whole, "an idle cluster", every=0.05)
            found.append({"sort": sort, "ready": is_ready(demand), **demand.to_data()})
        print("\n" + json.dumps(found))
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main()
