"""Scripts that hold an Algorithm while they ask for the next."""

import secrets
from datetime import timedelta

import pytest
from django.utils import timezone

from rlweb.accounts.models import Project
from rlweb.cluster import selectors as cluster
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Node
from rlweb.cluster.services import beat
from rlweb.runs.models import Job
from rlweb.scheduler import admission, deadlocks, event_handlers
from rlweb.scripts.services.algorithms import add_run
from rlweb.web.errors import Conflict
from tests.builders import report
from tests.scripts.trials import Tune, queued, running_script
from trainer.report.calls import AlgorithmRequest
from trainer.report.events import Ended
from trainer.spec.building.bundles import Bundle, Demand

BUILT = {"algorithm": "PPO", "class_name": "PPO", "values": {}}


@pytest.fixture(autouse=True)
def four_cpus_and_a_gpu(db):
    beat(Heartbeat.Component.RAY, [Node("head", {"CPU": 4.0, "GPU": 1.0})])


def admit():
    admission.admit(cluster.nodes(), ray=None)


def build(script, runners=0, process="main", built=BUILT, **main):
    bundles = [Bundle("main process", {"CPU": 1.0} | main)]
    bundles += [Bundle(f"env runner {number + 1}", {"CPU": 1.0}) for number in range(runners)]
    demand = Demand(tuple(bundles)).to_data()
    asked = AlgorithmRequest(
        token=secrets.token_hex(16), built=built, demand=demand, process=process
    )
    run = add_run(script, asked)
    admit()
    return run


def states(*runs):
    return [Job.objects.filter(run=run).latest("pk").state for run in runs]


def test_one_that_its_earlier_algorithms_keep_over_the_limit_is_refused():
    script = running_script()
    Project.objects.update(cpu_limit=3)
    script.project.refresh_from_db()
    build(script, runners=1)
    with pytest.raises(Conflict, match=r"limited to 3 CPUs.*beside the 2 in use.*Call stop"):
        build(script, runners=2)
    assert states(build(script, runners=1)) == ["starting"]


def test_a_gpu_counts_once_for_a_process_whichever_algorithm_asks_first():
    script = running_script()
    runs = [build(script), build(script, GPU=0.5), build(script, GPU=0.5), build(script, GPU=1)]
    held = [[bundle["resources"] for bundle in run.job.bundles] for run in runs]
    assert held == [[{"CPU": 1}], [{"GPU": 0.5}], [], [{"GPU": 0.5}]]


@pytest.mark.parametrize("limit", [None, 4])
def test_a_script_passes_a_job_that_waits_for_the_room_it_holds(limit):
    Project.objects.update(cpu_limit=limit)
    earlier, later = running_script(), running_script()
    build(later)
    large = build(earlier, runners=3)
    assert states(large, build(later, runners=1)) == ["queued", "starting"]
    assert states(build(running_script())) == ["queued"]


def test_a_trial_passes_too_but_only_while_no_other_of_its_script_trains():
    earlier, later = running_script(), running_script()
    build(later)
    build(earlier, runners=3)
    tune = Tune(later)
    tune.send(queued("a"), queued("b"))
    admit()
    assert tune.actions == {"a": "train", "b": "wait"}


def test_of_two_scripts_that_wait_for_each_other_the_later_fails():
    earlier, later = running_script(), running_script()
    _, held = build(earlier, runners=1), build(later, runners=1)
    first = build(earlier, runners=1)
    assert states(first) == ["queued"]
    second = build(later, runners=1)
    assert (states(first, second), second.job.reason) == (["queued", "failed"], deadlocks.REFUSAL)
    report(held, Ended(state="stopped"))
    admit()
    assert states(first) == ["starting"]


def test_two_scripts_that_wait_for_a_third_both_keep_waiting():
    first, second, third = (running_script() for _ in range(3))
    build(first), build(second), build(third, runners=1)
    assert states(build(first, runners=2), build(second, runners=2)) == ["queued", "queued"]


@pytest.mark.parametrize(("script_is_heard", "state"), [(True, "stopped"), (False, "starting")])
def test_a_run_whose_process_has_died_gives_its_room_back(script_is_heard, state):
    script = running_script()
    dead, alive = build(script, process="task"), build(script)
    Job.objects.exclude(run=alive).update(heard_at=timezone.now() - timedelta(minutes=6))
    if script_is_heard:
        event_handlers.heard(script.job)
    event_handlers.give_up_on_silent_scripts()
    assert states(dead, alive) == [state, "starting"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"built": {"algorithm": "PPO"}}, "config cannot be read. class_name"),
        ({"built": BUILT | {"algorithm": "A3C"}}, "does not know the algorithm A3C"),
        ({"built": BUILT | {"values": {"environment.env": [1]}}}, "environment has no name"),
        ({"GPU": "all"}, "resources cannot be read"),
        ({"GPU": -1}, "asks for -1 of GPU"),
    ],
)
def test_what_cannot_be_read_is_refused_for_good(fault, words):
    with pytest.raises(Conflict, match=words):
        build(running_script(), **fault)


def test_a_trial_that_cannot_be_read_is_refused_for_good():
    with pytest.raises(Conflict, match="resources cannot be read"):
        Tune(running_script()).send(queued("a", demand={"bundles": 3}))
