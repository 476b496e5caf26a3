"""Trains each case in a JSON file, then resumes, evaluates and exports it and runs its script."""

import json
import sys
import traceback
from pathlib import Path

import ray

from tests.job.continuing import content_of, delivered, loaded
from tests.job.playing import assigned
from trainer.job import inspection
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.driver import failures
from trainer.spec.blocks.stopping import reached


def weights_in(actor):
    def total(learner):
        named = (
            pair for part in learner.module.values() for pair in inspection.parameters_of(part)
        )
        return sum(float(tensor.detach().abs().sum()) for _, tensor in named)

    return inspection.answers(actor.algorithm.learner_group.foreach_learner(total))[0]


def trained(spec, checkpoint=None):
    actor = AlgorithmActor()
    actor.setup(assigned(spec))
    try:
        started = actor.build([], delivered(actor, checkpoint))
        found = {"config": started.config, "layers": started.layers, "rows": [], "episodes": []}
        found["weights"] = [weights_in(actor)]
        while not found["rows"] or not reached(spec["stop"], found["rows"][-1]):
            *played, latest = actor.train()
            found["rows"].append(latest.metrics | latest.model_dump(exclude={"metrics"}))
            episodes = (one for event in played for one in getattr(event, "episodes", ()))
            found["episodes"] += [one.model_dump() for one in episodes]
        found["weights"].append(weights_in(actor))
        return found, content_of(actor.save())
    finally:
        if hasattr(actor, "algorithm"):
            actor.algorithm.stop()


def lived(case):
    spec = case["spec"]
    found, checkpoint = trained(spec)
    found["resumed"], _ = trained(spec, checkpoint)
    player = loaded(assigned(spec), checkpoint)
    found["played"] = [player.evaluate(n, explore=False).episode.model_dump() for n in range(6)]
    if module := case.get("export"):
        player = loaded(assigned(spec, kind="export", options={"module": module}), checkpoint)
        found["export"] = list(player.export())[-1].model_dump()
    if script := case.get("script"):
        made = {"__name__": "__main__"}
        exec(script.replace("ray.init()", ""), made)
        found["script"] = [type(made["algorithm"]).__name__, made["algorithm"].iteration]
    return found


if __name__ == "__main__":
    outcomes = {}
    ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
    for name, case in json.loads(Path(sys.argv[1]).read_text()).items():
        try:
            outcomes[name] = lived(case)
        except Exception as error:
            reason = failures.explain(error).reason
            outcomes[name] = {"error": traceback.format_exc(), "reason": reason}
    print("\n" + json.dumps(outcomes))
