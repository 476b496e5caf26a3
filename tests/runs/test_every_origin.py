"""No page, tab or route of a run fails, wherever the run came from and however far it got."""

import json

import pytest
from django.db import transaction
from django.test import Client

from rlweb.imports import finding
from rlweb.imports import services as imports
from rlweb.runs.models import Checkpoint, Job, Run
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from rlweb.runs.services import actions, lifecycle
from tests.accounts.test_every_route import EXPECTED
from tests.builders import checkpoint, episode, iteration, report, spec, start, trained_run
from tests.installation import preset
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")
CHECKPOINT_FORMS = ({}, {"record": ""}, {"serve": ""}, {"export": ""})


def launched(admin, data=None):
    return actions.launch(admin, data or spec())[0]


def failed(admin):
    run = launched(admin)
    lifecycle.move(run.job, ["queued"], "failed", "Ray refused it.")
    return run


def offline():
    """Its spec is stored as it is, since a launch would need the data set."""
    run = trained_run([1.0])
    data = spec("BC", offline_data={"input_": "recorded"})
    Run.objects.filter(pk=run.pk).update(spec=data, algorithm="BC")
    run.jobs.update(spec=data)
    return run


def imported(admin, folder, params):
    trial = folder / "trial"
    (trial / "checkpoint_000001").mkdir(parents=True)
    row = {"training_iteration": 1, "episode_reward_mean": 1.0, "timesteps_total": 10}
    (trial / "result.json").write_text(json.dumps(row) + "\n")
    if params:
        (trial / "params.json").write_text(json.dumps(params))
    (outcome,) = imports.import_trials(admin, finding.find(folder))
    return Run.objects.get(pk=outcome.run)


def with_checkpoint(run):
    """One that an administrator has trusted."""
    progress = {"iteration": 1, "env_steps": 10, "return_mean": 1.0}
    Checkpoint.objects.create(job=run.job, path="gone.zip", size=1, progress=progress, **progress)
    return run


def reported(client, algorithm):
    about = {"token": "t" * 32, "name": "mine", "algorithm": algorithm, "config": "{}"}
    assert client.post("/api/v1/ingest/register", about, "application/json").status_code == 200
    played = events.Episodes(iteration=1, episodes=[episode(agents=[("a", "x", 1), ("b", "y", 0)])])
    return report(Run.objects.get(), played, iteration(1, return_mean=1.0), *checkpoint())


ORIGINS = {
    "launched": lambda **_: trained_run([1.0]),
    "self-play": lambda **_: trained_run([1.0], preset("ppo-tic-tac-toe"), ended=None),
    "queued": lambda admin, **_: launched(admin),
    "failed in the queue": lambda admin, **_: failed(admin),
    "with no checkpoint": lambda admin, **_: report(
        start(launched(admin)), events.Ended(state="stopped")
    ),
    "external": lambda **_: trained_run([1.0], preset("ppo-external")),
    "external and queued": lambda admin, **_: launched(admin, preset("ppo-external")),
    "offline": lambda **_: offline(),
    "imported": lambda admin, folder, **_: imported(admin, folder, {"env": "CartPole-v1"}),
    "imported with no settings": lambda admin, folder, **_: with_checkpoint(
        imported(admin, folder, None)
    ),
    "reported": lambda client, **_: reported(client, "PPO"),
    "reported by an unknown algorithm": lambda client, **_: reported(client, "Mine"),
}


def requests_about(run):
    """Yields the method, the path and the form of each request that names the run or its parts."""
    saved, played = latest_checkpoint_of(run), run.episodes.first()
    subjects = {"runs/<pk>": run, "episodes/<pk>": played}
    subjects |= {"checkpoints/<pk>": saved, "checkpoints/<checkpoint>": saved}
    for route, method in EXPECTED:
        for pattern, subject in subjects.items():
            if subject and pattern in route:
                path = "/" + route.replace(pattern, f"{pattern.split('/')[0]}/{subject.pk}")
                is_offer = (route, method) == ("checkpoints/<pk>", "POST")
                for form in CHECKPOINT_FORMS if is_offer else [{}]:
                    yield method, path, form
    for path in ("/", "/cluster", "/admin/runs/run/", f"/admin/runs/run/{run.pk}/change/"):
        yield "GET", path, {}
    for path in ("/runs/new/edit", "/compare", "/api/v1/metrics", "/api/v1/verdict"):
        yield "GET", f"{path}?run={run.pk}", {}
    for kind in ("yaml", "py"):
        yield "GET", f"/api/v1/runs/{run.pk}/spec?format={kind}", {}
    yield "GET", f"/diff?a=run-{run.pk}&b=run-{run.pk}", {}
    if saved:
        yield "GET", f"/runs/new/edit?fork={saved.pk}", {}
        for action in ("record", "resume"):
            yield "POST", f"/runs/{run.pk}/{action}", {"checkpoint": saved.pk}


@pytest.mark.parametrize("origin", ORIGINS)
def test_nothing_about_a_run_answers_with_a_server_error(origin, admin, api, tmp_path):
    run = ORIGINS[origin](admin=admin, client=api, folder=tmp_path)
    Checkpoint.objects.update(is_trusted=True)
    client, faults = Client(), []
    client.force_login(admin)
    asked = list(requests_about(run))
    for method, path, form in asked:
        with transaction.atomic():
            try:
                if method == "POST" and not path.startswith("/api/"):
                    reply = client.post(path, form, follow=True)
                else:
                    reply = client.generic(method, path, "{}", "application/json")
                reply.getvalue()
                assert reply.status_code < 500
            except Exception as error:
                faults.append(f"{method} {path} {form}: {error!r}")
            transaction.set_rollback(True)
    assert faults == []
    assert len(asked) > 40


def test_an_external_run_says_why_it_has_no_replays(signed_in):
    run = trained_run([1.0], preset("ppo-external"))
    page = signed_in.get(f"/runs/{run.pk}/replays").text
    assert ("Its simulator is external" in page, "Record an episode" in page) == (True, False)
    form = {"checkpoint": latest_checkpoint_of(run).pk}
    assert signed_in.post(f"/runs/{run.pk}/record", form).status_code == 400
    assert not Job.objects.filter(kind="replay").exists()
