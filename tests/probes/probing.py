"""Runs a setup test's actor in this process, with no Ray."""

from tests.settings_in_use.observing import in_one_process
from trainer.diagnostics.probes.catalog import PROBES
from trainer.job.actors.setup_test import SetupTestActor
from trainer.report.calls import Assignment
from trainer.spec.validation.checking import check


def prepared(data, seed=0):
    """Returns the actor, and the event with which it begins."""
    spec = data if "source" in data else check(data).valid_spec().to_data()
    actor = SetupTestActor()
    actor.setup(Assignment(spec=spec, seed=seed, bundles=[], datasets={}, strategy="PACK"))
    return actor, actor.prepare()


def probed(data, seed=0, probes=PROBES):
    """Returns the results of a spec, in the order of the probes."""
    with in_one_process():
        actor, _ = prepared(data, seed)
        return [result for name in probes for result in actor.probe(name)]
