import pytest

from rlweb.accounts.services import first_administrator
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from rlweb.runs.selectors.warm_start import weight_sources_of
from rlweb.runs.services import actions, checkpoints
from rlweb.web.errors import Conflict
from tests.builders import (
    NO_ID,
    RELAY,
    RELAY_RULES,
    checkpoint,
    iteration,
    report,
    spec,
    start,
    trained_run,
)
from trainer.report import events
from trainer.spec.problems import SpecError

pytestmark = pytest.mark.usefixtures("two_cpus")


def relay(algorithm="PPO", top=None, **sections):
    return spec(algorithm, RELAY, top={"mapping": RELAY_RULES, **(top or {})}, **sections)


@pytest.fixture
def source():
    network = {"model_config": {"fcnet_hiddens": [8], "fcnet_activation": "relu"}}
    data = relay(top={"checkpoints": {"keep_best": 0}}, rl_module=network)
    return latest_checkpoint_of(trained_run([1], data, ended=None))


def starting_from(source, **given):
    return {"modules": {"steady": {"kind": "frozen", "checkpoint": source.pk, **given}}}


def test_a_module_gets_its_sources_network_and_keeps_the_checkpoint_while_live(admin, source):
    run, _ = actions.launch(admin, relay(top=starting_from(source)))
    network = run.spec["modules"]["steady"]["model_config"]
    assert network == {"fcnet_hiddens": [8], "fcnet_activation": "relu"}
    assert weight_sources_of(run.job) == {"steady": (source.pk, "steady")}
    report(source.run, iteration(2), *checkpoint(), events.Ended(state="stopped"))
    with pytest.raises(Conflict, match="takes weights"):
        checkpoints.delete(source, first_administrator())
    with pytest.raises(Conflict, match="takes weights"):
        actions.delete(source.run, first_administrator())
    report(start(run), iteration(1), *checkpoint(), events.Ended(state="stopped"))
    actions.delete(source.run, first_administrator())
    fork, _ = actions.launch(admin, run.spec, fork_of=latest_checkpoint_of(run))
    assert weight_sources_of(fork.job) == {}


@pytest.mark.parametrize(
    ("algorithm", "given", "top", "words"),
    [
        ("PPO", {"checkpoint": NO_ID}, {}, f"no checkpoint {NO_ID}"),
        ("PPO", {"checkpoint_module": "stedy"}, {}, "Did you mean steady?"),
        ("PPO", {"checkpoint_module": "sprinter"}, {}, "other spaces"),
        ("PPO", {"model_config": {"fcnet_hiddens": [9]}}, {}, "other layers"),
        ("PPO", {}, {"observations": {"normalize": True}}, "observations.normalize"),
        ("APPO", {}, {}, "is of PPO"),
    ],
)
def test_weights_that_would_not_fit_are_refused(admin, source, algorithm, given, top, words):
    with pytest.raises(SpecError) as refusal:
        actions.launch(admin, relay(algorithm, starting_from(source, **given) | top))
    assert words in refusal.value.errors["modules.steady"][0]
