"""Trains each case in a JSON file, saves it, and then resumes, forks, evaluates or exports it."""

import json
import sys
import traceback
from pathlib import Path

import ray

from trainer import ray_internals
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.actors.player import Player
from trainer.job.driver import failures
from trainer.report.calls import Assignment, FileRequest
from trainer.report.files import FilePart
from trainer.spec.blocks.stopping import reached


def content_of(events):
    return b"".join(item.data for item in events if isinstance(item, FilePart))


def delivered(actor, content):
    """Hands a file to an actor as its driver would, and returns what the actor knows it by."""
    if content is None:
        return None
    file = FileRequest()
    actor.begin_receiving(file)
    actor.receive(file, content[:50])
    actor.receive(file, content[50:])
    return file


def of_learner(learner):
    tensors = (each for module in learner.module.values() for each in module.parameters())
    weights = sum(float(each.detach().abs().sum()) for each in tensors)
    learned = {
        name: [getattr(learner, name)[module].item() for module, _ in learner.module.items()]
        for name in ("curr_kl_coeffs_per_module", "curr_log_alpha")
        if hasattr(learner, name)
    }
    return {"weights": weights, **learned}


def trained(assignment, checkpoint=None):
    process = AlgorithmActor()
    process.setup(assignment)
    try:
        process.build([], delivered(process, checkpoint))
        group, stop = process.algorithm.learner_group, assignment.spec["stop"]
        found = {"at_first": next(iter(group.foreach_learner(of_learner))).get(), "rows": []}
        while not found["rows"] or not reached(stop, found["rows"][-1]):
            latest = process.train()[-1]
            found["rows"].append(latest.metrics | latest.model_dump(exclude={"metrics"}))
        saved = content_of(process.save())
        return found | {"at_last": next(iter(group.foreach_learner(of_learner))).get()}, saved
    finally:
        if hasattr(process, "algorithm"):
            process.algorithm.stop()


def loaded(assignment, checkpoint):
    player = Player()
    player.setup(assignment)
    player.load(delivered(player, checkpoint))
    return player


def filters_of(player):
    return str([each.get_state() for each in ray_internals.connectors_to_module(player.runner)])


def played(case, datasets, model):
    def assigned(spec, **more):
        return Assignment(spec=spec, seed=0, bundles=[], strategy="PACK", datasets=datasets, **more)

    first, checkpoint = trained(assigned(case["spec"]))
    found = {"first": first}
    if "then" in case:
        found["then"], _ = trained(assigned(case["then"], is_fork="fork" in case), checkpoint)
    if "seeds" in case:
        player = loaded(assigned(case["spec"]), checkpoint)
        before = filters_of(player)
        found["returns"] = [
            player.evaluate(seed, explore=True).episode.total_return for seed in case["seeds"]
        ]
        found["filters"] = [before, filters_of(player)]
    if "module" in case:
        events = list(
            loaded(
                assigned(case["spec"], kind="export", options={"module": case["module"]}),
                checkpoint,
            ).export()
        )
        model.write_bytes(content_of(events))
        found["export"] = events[-1].model_dump() | {"path": str(model)}
    return found


if __name__ == "__main__":
    request, outcomes = json.loads(Path(sys.argv[1]).read_text()), {}
    ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
    for number, (name, case) in enumerate(request["cases"].items()):
        try:
            outcomes[name] = played(
                case, request["datasets"], Path(sys.argv[1]).with_name(f"{number}.onnx")
            )
        except Exception as error:
            outcomes[name] = {
                "error": traceback.format_exc(),
                "reason": failures.explain(error).reason,
            }
    print("\n" + json.dumps(outcomes))
