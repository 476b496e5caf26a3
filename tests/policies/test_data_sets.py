"""A data set is recorded from a checkpoint, belongs to its project, and is sent to runs on it."""

import pytest
from django.core.exceptions import ValidationError

from rlweb.accounts.models import Project
from rlweb.accounts.services import digest
from rlweb.artifacts.store import store
from rlweb.datasets.models import DataSet
from rlweb.datasets.services import register
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from rlweb.runs.selectors.planning import plan_if_idle
from rlweb.runs.services import actions
from tests.builders import (
    RELAY,
    RELAY_RULES,
    data_set,
    report,
    spec,
    start,
    started,
    streamed,
    trained_run,
)
from tests.policies.test_uses import ask
from tests.source_runs import bring, config, script_runs
from tests.trash.removing import remove_deleted_runs
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")

INPUT = "offline_data.input_"


def record(api, run, name="demos", **told):
    job = started(Job.objects.get(pk=ask(api, run, "dataset-jobs", name=name)["id"]))
    report(run, *data_set(**told), events.Ended(state="finished"), job=job)
    return api.get(f"/api/v1/dataset-jobs/{job.pk}").json()["dataset"]


def offline(algorithm="BC", env="CartPole-v1", reading=None, **sections):
    mappers = {"concurrency": 1, "num_cpus": 0}
    usual = {"input_": "demos", "dataset_num_iters_per_learner": 2, "map_batches_kwargs": mappers}
    return spec(algorithm, env, offline_data=usual | (reading or {}), **sections)


def errors_of(data, project):
    return plan_if_idle(data, project=project).checked.problems.errors


def test_it_is_listed_and_downloaded_and_outlives_its_run(
    api, signed_in, django_capture_on_commit_callbacks
):
    run = trained_run([1])
    found, saved = record(api, run), latest_checkpoint_of(run)
    assert (found["name"], found["project"], found["rows"]) == ("demos", "Default", 30)
    assert "30 steps in 2 episodes" in signed_in.get(saved.get_absolute_url()).text
    with django_capture_on_commit_callbacks(execute=True):
        assert api.delete(f"/api/v1/runs/{run.pk}").status_code == 204
        remove_deleted_runs()
    assert not store().exists(saved.path)
    assert api.get("/api/v1/datasets").json()["results"] == [found]
    assert "Discrete(2)" in signed_in.get("/datasets").text
    assert streamed(api.get(f"/api/v1/datasets/{found['id']}/file")) == "steps"


def test_a_name_that_only_a_script_knows_is_not_shown_as_an_environments_id(api, signed_in):
    record(api, trained_run([1]))
    bring()
    record(api, script_runs(config())[0], "mine")
    page = signed_in.get("/datasets").text
    assert "What its code calls corridor" in page
    assert "calls CartPole-v1" not in page


def test_bad_options_are_named_and_the_form_keeps_them(api, signed_in):
    run = trained_run([1], spec(env=RELAY, top={"mapping": RELAY_RULES}))
    for options, field in (
        ({}, "name"),
        ({"name": "two words"}, "name"),
        ({"name": "demos"}, "module"),
        ({"name": "demos", "module": "steady", "episodes": 0}, "episodes"),
    ):
        assert list(ask(api, run, "dataset-jobs", **options)["errors"]) == [field]
    typed = {"dataset": "", "dataset-name": "<b>", "dataset-module": "sprinter"}
    page = signed_in.post(latest_checkpoint_of(run).get_absolute_url(), typed)
    assert page.status_code == 400
    assert 'value="&lt;b&gt;"' in page.text
    assert "selected>sprinter" in page.text
    assert Job.objects.count() == 1


def test_a_name_is_given_once(api, tmp_path):
    run = trained_run([1])
    record(api, run)
    ask(api, run, "dataset-jobs", name="coming")
    for name in ("demos", "coming"):
        assert "is taken" in ask(api, run, "dataset-jobs", name=name)["errors"]["name"][0]
    with pytest.raises(ValidationError, match="A recorded data set has this name"):
        register("demos", str(tmp_path))


def test_only_its_own_project_can_name_it(api):
    run = trained_run([1])
    record(api, run)
    assert errors_of(offline(), run.project) == {}
    (message,) = errors_of(offline(), Project.objects.create(name="other"))[INPUT]
    assert message.startswith("There is no data set demos. None is")


@pytest.mark.parametrize(
    ("data", "path", "words"),
    [
        (offline("IQL", "MountainCarContinuous-v0"), INPUT, "observations of Box(3), and"),
        (
            offline("CQL", "Pendulum-v1", environment={"normalize_actions": False}),
            "environment.normalize_actions",
            "are scaled",
        ),
        (
            offline("BC", "Pendulum-v1", {"input_compress_columns": ["obs"]}),
            "offline_data.input_compress_columns",
            "rlweb itself reads",
        ),
    ],
)
def test_a_spec_that_would_misread_it_is_refused(api, data, path, words):
    run = trained_run([1])
    record(api, run, observations="Box(3)", actions="Box(1)")
    assert words in errors_of(data, run.project)[path][0]


def test_a_job_can_download_only_the_one_that_its_spec_names(api, admin):
    teacher = trained_run([1])
    record(api, teacher), record(api, teacher, "other")
    start(actions.launch(admin, offline())[0]).jobs.update(token_digest=digest("j" * 40))
    api.defaults["HTTP_AUTHORIZATION"] = f"Bearer {'j' * 40}"
    named, other = (
        api.post("/api/v1/ingest/checkpoint", {"dataset": name, "offset": 1}, "application/json")
        for name in ("demos", "other")
    )
    assert (streamed(named), other.status_code) == ("teps", 404)


def test_it_is_deleted_with_its_file_once_no_run_learns_from_it(
    api, admin, django_capture_on_commit_callbacks
):
    route = f"/api/v1/datasets/{record(api, trained_run([1]))['id']}"
    key, pupil = DataSet.objects.get().path, actions.launch(admin, offline())[0]
    assert api.delete(route).status_code == 409
    actions.stop(pupil, admin)
    assert store().exists(key)
    with django_capture_on_commit_callbacks(execute=True):
        assert api.delete(route).status_code == 204
    assert not store().exists(key)
