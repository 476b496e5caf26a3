from datetime import timedelta

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone

from rlweb.accounts.models import Action
from rlweb.runs import tasks
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from rlweb.runs.selectors.retention import standings_of
from rlweb.runs.selectors.runs import restorable_runs
from rlweb.runs.services import actions, checkpoints, deletion, files, resume_and_fork
from rlweb.sweeps import services as sweeps
from rlweb.sweeps.models import Sweep
from rlweb.trash.tasks import remove_expired
from rlweb.web.errors import Conflict
from tests.builders import iteration, report, spec, start, streamed, trained_run
from tests.trash.removing import remove_deleted_runs
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")


def seen_of(api, run):
    routes = ("", "/checkpoints", "/episodes", "/spec")
    pages = [api.get(f"/api/v1/runs/{run.pk}{route}").content for route in routes]
    saved = latest_checkpoint_of(run)
    downloads = (f"runs/{run.pk}/metrics?format=csv", f"checkpoints/{saved.pk}/file")
    return pages + [streamed(api.get(f"/api/v1/{route}")) for route in downloads]


def work_after(monkeypatch, time):
    """Has the worker do its rounds, that much later."""
    later = timezone.now() + time
    with monkeypatch.context() as patch:
        patch.setattr(timezone, "now", lambda: later)
        remove_expired()
    tasks.remove_deleted()
    files.remove_discarded()
    connection.check_constraints()


def stopped_fork_of(run, admin):
    fork = resume_and_fork.fork(admin, latest_checkpoint_of(run), {"stop": {"iterations": 9}})
    actions.stop(fork, admin)
    return fork


def finished_sweep(admin):
    sweep, _ = sweeps.launch(admin, spec(top={"seeds": 3, "name": "three seeds"}))
    for number, run in enumerate(Run.objects.filter(trial__configuration__sweep=sweep)):
        report(start(run), iteration(1, return_mean=number), events.Ended(state="finished"))
    sweeps.advance_all()
    return sweep


def test_a_deleted_run_comes_back_as_it_was_and_can_be_resumed(api, monkeypatch):
    run = trained_run([1.0, 2.0])
    before = seen_of(api, run)
    assert api.delete(f"/api/v1/runs/{run.pk}").status_code == 204
    assert api.get(f"/api/v1/runs/{run.pk}").status_code == 404
    work_after(monkeypatch, deletion.KEPT_FOR - timedelta(minutes=1))
    assert [each["id"] for each in api.get("/api/v1/deleted-runs").json()["results"]] == [run.pk]

    assert api.post(f"/api/v1/deleted-runs/{run.pk}/restore").json() == {"restored": [run.pk]}
    work_after(monkeypatch, 2 * deletion.KEPT_FOR)
    assert seen_of(api, run) == before
    assert Action.objects.filter(verb="restored", what=run.label).count() == 1
    further = {"stop": {"iterations": 9}}
    resumed = api.post(f"/api/v1/runs/{run.pk}/resume", further, "application/json")
    assert resumed.json()["state"] == "queued"


def test_once_the_time_is_up_no_row_and_no_file_is_left(admin, api, monkeypatch, settings):
    run, sweep = trained_run([1.0]), finished_sweep(admin)
    for each in (stopped_fork_of(run, admin), run):
        actions.delete(each, admin)
    sweeps.delete(sweep, admin)
    work_after(monkeypatch, deletion.KEPT_FOR)
    for app in ("runs", "metrics", "episodes", "sweeps"):
        models = apps.get_app_config(app).get_models()
        assert [model for model in models if model._base_manager.exists()] == []
    assert not (settings.DATA_DIR / run.folder).exists()
    assert api.post(f"/api/v1/deleted-runs/{run.pk}/restore").status_code == 404


def test_a_fork_comes_back_with_its_parent_and_keeps_its_start(admin, api):
    parent = trained_run([1.0])
    fork = stopped_fork_of(parent, admin)
    actions.delete(fork, admin)
    with pytest.raises(Conflict, match=f"deleted run {fork.pk} is a fork"):
        checkpoints.delete(Checkpoint.objects.get(), admin)
    assert [each.forks for each in standings_of(parent)] == [[fork]]
    actions.delete(parent, admin)
    assert api.delete(f"/api/v1/deleted-runs/{parent.pk}").status_code == 409

    restored = api.post(f"/api/v1/deleted-runs/{fork.pk}/restore").json()["restored"]
    assert restored == [parent.pk, fork.pk]
    assert api.get(f"/api/v1/runs/{fork.pk}").json()["forked_from"]["run"] == parent.pk


def test_a_run_leaves_its_sweeps_leaderboard_and_comes_back_to_it(admin, api):
    sweep = finished_sweep(admin)
    before, best = api.get(f"/api/v1/sweeps/{sweep.pk}").json(), Run.objects.latest("pk")
    actions.delete(best, admin)
    assert best.pk not in api.get(f"/api/v1/sweeps/{sweep.pk}").json()["leaderboard"][0]["runs"]
    api.post(f"/api/v1/deleted-runs/{best.pk}/restore")
    assert api.get(f"/api/v1/sweeps/{sweep.pk}").json() == before


def test_a_sweep_comes_back_whole_but_for_a_run_that_was_deleted_before(admin, signed_in, api):
    sweep = finished_sweep(admin)
    early = Run.objects.earliest("pk")
    actions.delete(early, admin)
    before = api.get(f"/api/v1/sweeps/{sweep.pk}").json()
    api.delete(f"/api/v1/sweeps/{sweep.pk}")
    assert api.get(f"/api/v1/sweeps/{sweep.pk}").status_code == 404
    page = signed_in.get("/runs/deleted")
    assert "sweep of 2 runs" in page.text
    assert list(page.context["page"]) == [early]

    signed_in.post("/runs/deleted", {"sweep": sweep.pk})
    assert api.get(f"/api/v1/sweeps/{sweep.pk}").json() == before


def test_removing_one_run_for_good_takes_no_other_run(admin, api):
    sweep = finished_sweep(admin)
    early, *others = Run.objects.order_by("pk")
    actions.delete(early, admin)
    sweeps.delete(sweep, admin)
    assert api.delete(f"/api/v1/deleted-runs/{early.pk}").status_code == 204
    assert list(restorable_runs().order_by("pk")) == others
    api.post(f"/api/v1/deleted-runs/{others[0].pk}/restore")
    assert len(api.get(f"/api/v1/sweeps/{sweep.pk}").json()["runs"]) == 2


def test_a_deleted_sweep_goes_with_the_last_of_its_runs(admin, api):
    sweeps.delete(finished_sweep(admin), admin)
    for run in restorable_runs():
        assert Sweep.with_deleted.exists()
        assert api.delete(f"/api/v1/deleted-runs/{run.pk}").status_code == 204
    assert not Sweep.with_deleted.exists()


@pytest.mark.parametrize("button", [{}, {"remove": ""}])
def test_a_deleted_sweep_that_has_no_runs_left_is_restored_or_removed(admin, signed_in, button):
    sweep = finished_sweep(admin)
    deletion.delete_all(Run.objects.all())
    remove_deleted_runs()
    sweeps.delete(sweep, admin)
    assert "sweep of 0 runs" in signed_in.get("/runs/deleted").text
    signed_in.post("/runs/deleted", {"sweep": sweep.pk} | button)
    assert Sweep.objects.count() == Sweep.with_deleted.count() == (0 if button else 1)
