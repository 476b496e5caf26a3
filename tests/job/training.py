"""Trains each spec in a JSON file for an iteration, as a job's main process does, on one Ray."""

import json
import sys
import traceback
from pathlib import Path

import ray

from trainer.job.main_process import MainProcess
from trainer.report.events import Assignment


def trained(spec, datasets):
    process = MainProcess()
    given = {"bundles": [], "strategy": "PACK", "checkpoint_folder": "", "datasets": datasets}
    try:
        started = process.build(Assignment(spec=spec, seed=0, **given), [])
        metrics = process.train()[-1].metrics
        for _ in range(20):  # IMPALA and APPO report their first updates late.
            if not any(name.endswith("total_loss") for name in metrics):
                metrics = process.train()[-1].metrics
    except Exception:
        return {"error": traceback.format_exc()}
    finally:
        if hasattr(process, "algorithm"):
            process.algorithm.stop()
    return {"config": started.config, "layers": started.layers, "metrics": metrics}


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_text())
    ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
    found = {name: trained(spec, request["datasets"]) for name, spec in request["specs"].items()}
    print("\n" + json.dumps(found))
