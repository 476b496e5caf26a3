"""Trains a spec to its stop condition, as a job's main process does.

As a program, it takes a JSON file with specs and recorded data sets, and starts a Ray.
Spec N starts from the checkpoint N.zip beside that file, if there is one, and is saved there.
"""

import json
import sys
from pathlib import Path

import ray

from tests.job.continuing import content_of, delivered, of_learner
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import Assignment, FileRequest
from trainer.spec.blocks.stopping import reached


def learnt(spec, datasets=None, checkpoint=None):
    """Returns how it went, and its last checkpoint. It starts from `checkpoint`, if given."""
    actor, given = AlgorithmActor(), {"seed": 0, "bundles": [], "strategy": "PACK"}
    actor.setup(Assignment(spec=spec, datasets=datasets or {}, **given))
    for name, dataset in (datasets or {}).items():
        actor.begin_receiving(file := FileRequest(dataset=name))
        actor.receive(file, Path(dataset["path"]).read_bytes())
    actor.build([], delivered(actor, checkpoint))
    try:
        learners = actor.algorithm.learner_group
        found = {"at_first": next(iter(learners.foreach_learner(of_learner))).get(), "returns": []}
        while not found.get("reason"):
            latest = actor.train()[-1]
            figures = latest.metrics | latest.model_dump(exclude={"metrics"})
            found |= figures | {"reason": reached(spec["stop"], figures, latest.filling)}
            found["returns"].append(figures.get("return_mean"))
        found["at_last"] = next(iter(learners.foreach_learner(of_learner))).get()
        return found, content_of(actor.save())
    finally:
        actor.algorithm.stop()


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_text())
    ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False)
    outcomes = []
    for number, spec in enumerate(request["specs"]):
        saved = Path(sys.argv[1]).with_name(f"{number}.zip")
        start = saved.read_bytes() if saved.exists() else None
        found, checkpoint = learnt(spec, request["datasets"], start)
        saved.write_bytes(checkpoint)
        outcomes.append(found)
    print("\n" + json.dumps(outcomes))
