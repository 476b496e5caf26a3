"""Asks each node of the cluster for its versions, and whether it reaches rlweb.

It needs no RLlib, and answers through the job's log, so it works where no other job would.
"""

import json
import sys
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

PATIENCE_S = 60


def inspect_node(url: str) -> dict[str, Any]:
    """Returns this node's versions, and why it cannot reach rlweb at `url`, if it cannot."""
    import platform
    from importlib.metadata import distributions

    from trainer.report.shipper import why_unreachable

    installed = {package.name.lower(): package.version for package in list(distributions())[::-1]}
    versions = {name: installed.get(name, "") for name in ("ray", "torch", "gymnasium")}
    fault = why_unreachable(url)
    return {"versions": {"python": platform.python_version(), **versions}, "fault": fault}


def main(url: str) -> None:
    ray.init(address="auto", logging_level="error", log_to_driver=False)
    nodes = [node for node in ray.nodes() if node["Alive"]]
    task = ray.remote(num_cpus=0, max_retries=0)(inspect_node)
    strategies = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    calls = [task.options(scheduling_strategy=strategy).remote(url) for strategy in strategies]
    ray.wait(calls, num_returns=len(calls), timeout=PATIENCE_S)
    answers = []
    for node, call in zip(nodes, calls, strict=True):
        try:
            answer = ray.get(call, timeout=0)
        except ray.exceptions.RayError as error:
            answer = {"versions": {}, "fault": f"The node did not answer: {type(error).__name__}"}
        answers.append({"id": node["NodeID"], "name": node["NodeName"], **answer})
    print(json.dumps({"survey": answers}))


if __name__ == "__main__":
    main(sys.argv[1])
