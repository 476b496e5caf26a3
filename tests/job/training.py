"""Trains each spec in a JSON file for an iteration, as a job's main process does, on one Ray."""

import json
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path

import ray

from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.driver import failures
from trainer.report.calls import Assignment


def trained(spec, datasets):
    process = AlgorithmActor()
    given = {"bundles": [], "strategy": "PACK", "datasets": datasets}
    try:
        process.setup(Assignment(spec=spec, seed=0, **given))
        started = process.build([])
        events = [
            e for _ in range(spec.get("stop", {}).get("iterations", 1)) for e in process.train()
        ]
        metrics = events[-1].metrics
        for _ in range(20):  # IMPALA and APPO report their first updates late.
            if not any(name.endswith("total_loss") for name in metrics):
                metrics = process.train()[-1].metrics
    except Exception as error:
        return {"error": traceback.format_exc(), "ended": failures.explain(error).model_dump()}
    finally:
        if hasattr(process, "algorithm"):
            process.algorithm.stop()
    episodes = [e.model_dump() for event in events for e in getattr(event, "episodes", ())]
    return {
        "config": started.config,
        "layers": started.layers,
        "metrics": metrics,
        "episodes": episodes,
    }


@contextmanager
def importing_from(package):
    """Several packages may each have a module of one name."""
    sys.path.insert(0, package or "")
    yield
    sys.path.pop(0)
    for file in Path(package).glob("*.py") if package else ():
        sys.modules.pop(file.stem, None)


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_text())
    ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
    found = {}
    for name, spec in request["specs"].items():
        with importing_from(request.get("packages", {}).get(name)):
            found[name] = trained(spec, request["datasets"])
    print("\n" + json.dumps(found))
