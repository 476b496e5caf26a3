"""A thousand queued runs, and deleting large ones. The times are in benchmarks/lab.py."""

from contextlib import contextmanager

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from rlweb.accounts.models import Project
from rlweb.celery import app
from rlweb.cluster.placement import Node
from rlweb.episodes.models import Episode
from rlweb.runs import tasks
from rlweb.runs.models import Checkpoint, Job, Run
from rlweb.runs.services import actions, deletion, labels, resume_and_fork
from rlweb.scheduler.reconciler import reconcile
from rlweb.sweeps import services as sweeps
from rlweb.sweeps.models import Sweep
from tests.builders import (
    checkpoint,
    episode,
    iteration,
    report,
    spec,
    start,
    trained_run,
)
from tests.trash.removing import remove_deleted_runs
from trainer.report import events
from trainer.spec.problems import SpecError

RATES = {"lr": {"grid_search": [0.1, 0.2, 0.3, 0.4]}}


@contextmanager
def counting_rows_written():
    """Yields a list with the number of rows that each statement changed."""
    counts = []

    def count(execute, sql, params, many, context):
        result = execute(sql, params, many, context)
        if sql.startswith(("UPDATE", "DELETE")):
            counts.append(context["cursor"].rowcount)
        return result

    with connection.execute_wrapper(count):
        yield counts


def test_a_sweep_of_a_thousand_is_launched_queued_shown_stopped_and_deleted(
    api, signed_in, ray, monkeypatch, django_capture_on_commit_callbacks
):
    sent = []
    monkeypatch.setattr(app, "send_task", lambda name, **_: sent.append(name))
    data = spec(training=RATES, top={"seeds": 250})
    with django_capture_on_commit_callbacks(execute=True):
        with CaptureQueriesContext(connection) as request:
            launched = api.post("/api/v1/sweeps", data, content_type="application/json").json()
        for _ in range(200):
            sweeps.advance_all()
            if Run.objects.count() == 1000:
                break
    assert (len(request) < 30, len(sent) < 10) == (True, True)
    assert len(set(Run.objects.values_list("name", "seed"))) == 1000

    reconcile(ray)
    assert Run.objects.filter(state="starting").count() == 2
    report(Run.objects.earliest("pk"), events.Ended(state="finished"))
    with counting_rows_written() as written:
        reconcile(ray)
    assert (Run.objects.filter(state="starting").count(), sum(written) < 40) == (2, True)
    assert "more than 5 runs are ahead" in Run.objects.latest("pk").reason

    route = f"sweeps/{launched['id']}"
    for page in (f"/{route}", f"/api/v1/{route}", "/cluster", "/", "/admin/runs/queuedjob/"):
        with CaptureQueriesContext(connection) as queries:
            assert signed_in.get(page).status_code == 200
        assert len(queries) < 50, page
    with CaptureQueriesContext(connection) as queries:
        api.post(f"/api/v1/{route}/stop")
        reconcile(ray)
        sweeps.advance_all()
        assert api.delete(f"/api/v1/{route}").status_code == 204
    assert (len(queries) < 300, Run.objects.count(), Sweep.objects.count()) == (True, 0, 0)


def test_a_sweep_goes_on_while_a_node_is_away(admin, ray):
    data = spec(
        env_runners={"num_env_runners": 1}, top={"seeds": 2, "sweep": {"max_concurrent": 1}}
    )
    sweep, _ = sweeps.launch(admin, data)
    report(start(Run.objects.get()), events.Ended(state="finished"))
    ray.alive = [Node("head", {"CPU": 1.0})]
    reconcile(ray)
    sweeps.advance_all()
    assert (sweep.configurations.get().error, Run.objects.count()) == ("", 2)


def row_counts():
    names = ("runs", "metrics", "episodes", "policies", "sweeps")
    models = [model for name in names for model in apps.get_app_config(name).get_models()]
    return {model: model._base_manager.count() for model in models if "Discard" not in str(model)}


def large_run(admin):
    run = start(actions.launch(admin, spec())[0])
    played = events.Episodes(iteration=1, episodes=[episode(info={"speed": 1})] * 3000)
    report(run, played, iteration(1, return_mean=1), events.Log(text="a line\n"), *checkpoint())
    return report(run, events.Ended(state="finished"))


def test_a_large_run_vanishes_at_once_and_its_rows_go_in_batches(admin, api, two_cpus, settings):
    trained_run([1.0])
    before, run = row_counts(), large_run(admin)
    played, saved = Episode.objects.latest("pk"), Checkpoint.objects.latest("pk")
    with counting_rows_written() as written:
        assert api.delete(f"/api/v1/runs/{run.pk}").status_code == 204
    assert sum(written) < 3000
    for route in (f"runs/{run.pk}", f"episodes/{played.pk}", f"checkpoints/{saved.pk}"):
        assert api.get(f"/api/v1/{route}").status_code == 404
    assert len(api.get("/api/v1/runs").json()["results"]) == 1
    with counting_rows_written() as written:
        assert api.delete(f"/api/v1/deleted-runs/{run.pk}").status_code == 204
        for _ in range(10):
            tasks.remove_deleted()
    connection.check_constraints()
    assert (row_counts(), max(written)) == (before, deletion.BATCH_ROWS)


def test_a_deleted_run_lends_no_weights_and_keeps_its_project(admin, signed_in, two_cpus):
    run, project = trained_run([1.0]), Project.objects.create(name="small")
    lent = {"m": {"checkpoint": Checkpoint.objects.get().pk}}
    actions.delete(run, admin)
    top = {"mapping": [{"agents": "*", "module": "m"}], "modules": lent}
    with pytest.raises(SpecError, match="no checkpoint"):
        actions.launch(admin, spec(env="pettingzoo:mpe/simple-v3", top=top))
    Run.with_deleted.update(project=project)
    refused = signed_in.post(f"/admin/accounts/project/{project.pk}/delete/", {"post": "yes"})
    assert "has deleted runs" in refused.text


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize(
    ("module", "service", "method", "route"),
    [
        (actions, "stop", "post", "/api/v1/runs/{}/stop"),
        (actions, "stop", "post", "/runs/{}/stop"),
        (resume_and_fork, "resume", "post", "/api/v1/runs/{}/resume"),
        (resume_and_fork, "resume", "post", "/runs/{}/resume"),
        (resume_and_fork, "fork", "post", "/api/v1/runs/{}/fork"),
        (labels, "describe", "patch", "/api/v1/runs/{}"),
        (actions, "delete", "delete", "/api/v1/runs/{}"),
    ],
)
def test_an_action_that_loses_a_race_with_delete_gets_404(
    admin, api, signed_in, two_cpus, monkeypatch, module, service, method, route, is_removed
):
    run, act, delete = trained_run([1.0]), getattr(module, service), actions.delete

    def after_a_delete(*arguments, **options):
        delete(Run.objects.get(pk=run.pk), admin)
        if is_removed:
            remove_deleted_runs()
        return act(*arguments, **options)

    monkeypatch.setattr(module, service, after_a_delete)
    body = {"tags": ["late"]} if method == "patch" else {}
    reply = getattr(api, method)(route.format(run.pk), body, content_type="application/json")
    assert (reply.status_code, Job.objects.filter(state="queued").count()) == (404, 0)
