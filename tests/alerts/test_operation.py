import math
from datetime import timedelta

import pytest
from django.utils import timezone

from rlweb.alerts import services
from rlweb.metrics.services import pack
from tests.builders import episode, iteration, report, stored_run
from trainer.report import events

LOSS, TRAINED = "learners/a/total_loss", "learners/a/num_module_steps_trained"


@pytest.fixture
def run(db):
    return report(stored_run(), events.Episodes(iteration=1, episodes=[episode()]))


def alerts(run):
    services.review_live()
    run.refresh_from_db()
    return {each["kind"]: each["text"] for each in run.alerts}


def reporting(run, name, values, **always):
    return report(run, *(iteration(n, {name: v} | always) for n, v in enumerate(values, start=1)))


def test_no_episode_yet_is_said_until_one_ends(db, signed_in):
    run = reporting(stored_run(), "x", [0, 0, 0])
    assert "in 3 iterations and 300 env steps" in alerts(run)["no-episodes"]
    assert 'id="alert-no-episodes"' in signed_in.get(run.get_absolute_url()).text
    assert alerts(report(run, events.Episodes(iteration=4, episodes=[episode()]))) == {}


def test_a_loss_gone_nan_is_told_with_its_last_good_value(run):
    reporting(run, LOSS, [1, 5e8, math.nan, math.nan], **{TRAINED: 64})
    assert alerts(run)["loss"].startswith(
        f"{LOSS} was NaN at iteration 3, after 5e+08 at iteration 2."
    )


def test_nan_for_an_iteration_with_no_update_is_no_alert(run):
    assert alerts(reporting(run, LOSS, [math.nan, math.nan], **{TRAINED: 0})) == {}


@pytest.mark.parametrize(
    ("field", "words"),
    [("advanced_at", "No iteration has ended for 5 min"), ("heard_at", "not reported for 5 min")],
)
def test_no_progress_is_told_from_no_word(run, field, words):
    assert alerts(reporting(run, "x", [0])) == {}
    run.jobs.update(**{field: timezone.now() - timedelta(minutes=5)})
    assert words in alerts(run)["stalled"]


def test_long_iterations_are_no_stall(run):
    report(run, iteration(1).model_copy(update={"wall_time": 200}))
    run.jobs.update(advanced_at=timezone.now() - timedelta(minutes=5))
    assert alerts(run) == {}


def test_iterations_that_sample_nothing_are_a_stall_only_if_it_lasts(db):
    empty = [iteration(n).model_copy(update={"env_steps": 0}) for n in range(1, 132)]
    run = report(stored_run(), *empty[:11])
    assert alerts(run) == {}
    assert "Nothing has been sampled for 2 min 10 s" in alerts(report(run, *empty[11:]))["stalled"]


@pytest.mark.parametrize(("ceiling", "kinds"), [(500, ["plateau"]), (5000, [])])
def test_a_return_that_has_long_stopped_rising(run, ceiling, kinds):
    assert (
        list(alerts(reporting(run, "return_mean", [min(n, ceiling) for n in range(2000)]))) == kinds
    )


def test_restarts_and_lost_episodes_are_counted(run):
    reporting(run, "fault_tolerance/num_remote_worker_restarts", [2], episodes_lost=1)
    assert (
        "2 times. Lost with a runner, and not in the ledger: 1 episode." in alerts(run)["restarts"]
    )


@pytest.mark.parametrize(
    ("megabytes", "grows"),
    [
        (lambda n: 800 + n, True),
        (lambda n: 800 + 900 * (n > 500), False),
        (lambda n: 800 + n % 90 * 10, False),
    ],
)
def test_only_steady_growth_of_memory_is_told(run, megabytes, grows):
    for first in range(1, 1200, 40):
        report(run, *(iteration(n, memory_mb=megabytes(n)) for n in range(first, first + 40)))
        pack(run.job.pk)
    found = alerts(run)
    assert ("and 2,000 MB at 1,200" in found["memory"]) if grows else found == {}


def test_a_disk_that_is_nearly_full_shows_with_nothing_stored(run, settings, signed_in):
    settings.LOW_DISK_BYTES = 2**60
    assert 'id="alert-disk"' in signed_in.get(run.get_absolute_url()).text
    assert list(alerts(run)) == ["disk"]
