"""A spec's `fast_path`, wherever a key of a spec goes, and what a job says of its parts."""

from urllib.parse import urlencode

import pytest
from django.http import QueryDict

from rlweb.experiments.editor import Editor
from rlweb.runs.models import Run
from rlweb.runs.services import actions
from rlweb.scripts import typed
from rlweb.scripts.models import Script
from rlweb.sweeps.models import Trial
from tests.builders import errors_of, iteration, report, spec, start, trained_run
from tests.forms import sent_by
from tests.markup import condensed
from tests.scripts.builders import end, run_of, running_script
from trainer.report import events
from trainer.spec.differences import differences
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import check

pytestmark = pytest.mark.usefixtures("two_cpus")
OFF = {"fast_path": False}


def valid(**top):
    return check(spec(top=top)).valid_spec()


def test_it_is_on_unless_the_spec_says_false():
    assert valid().fast_path
    assert valid(fast_path=True).fast_path
    assert not valid(**OFF).fast_path
    assert valid(fast_path="off").to_data()["fast_path"] is False


@pytest.mark.parametrize("value", ["slow", 2, [], {"sampling": False}])
def test_any_other_value_is_refused(value):
    assert "true or false" in errors_of(spec(top={"fast_path": value}))["fast_path"]


def test_only_false_differs_from_leaving_it_out():
    assert differences(valid(), valid(fast_path=True)) == []
    assert [found.path for found in differences(valid(), valid(**OFF))] == ["fast_path"]


def test_runs_that_differ_only_in_it_are_found_and_compared_as_two_configurations(api, admin):
    for seed in range(5):
        for top, value in (({}, 100), (OFF, 10)):
            run = start(actions.launch(admin, spec(top=top, debugging={"seed": seed}))[0])
            report(run, iteration(1, return_mean=value + seed), events.Ended(state="finished"))
    for word, value in (("true", 104), ("false", 14)):
        found = api.get("/api/v1/runs", {"q": f"fast_path={word}"}).json()["results"]
        assert (len(found), found[0]["return_mean"]) == (5, value)
    for group in ("fast_path", "*"):
        assert api.get("/api/v1/verdict", {"group": group}).json()["better"] == "fast_path true"


@pytest.mark.parametrize(
    "top", [{"fast_path": {"grid_search": [True, False]}}, {"variants": {"on": {}, "off": OFF}}]
)
def test_a_sweep_can_vary_it(api, top):
    response = api.post("/api/v1/sweeps", spec(top=top), content_type="application/json")
    assert response.status_code == 201, response.json()
    runs = [trial.run for trial in Trial.objects.order_by("pk")]
    assert [run.job.parsed_spec.fast_path for run in runs] == [True, False]


def test_a_resume_and_a_fork_keep_it_and_a_fork_can_change_it(api):
    run = trained_run([1], spec(top=OFF))

    def sent(action, body):
        response = api.post(f"/api/v1/runs/{run.pk}/{action}", body, "application/json")
        return Run.objects.get(pk=response.json()["id"]).job.parsed_spec.fast_path

    assert not sent("fork", {})
    assert sent("fork", {"fast_path": True})
    assert not sent("resume", {"stop": {"iterations": 5}})


@pytest.mark.parametrize("top", [{}, OFF, {"fast_path": {"grid_search": [True, False]}}])
def test_a_clone_in_the_editor_keeps_it(signed_in, admin, top):
    run = actions.launch(admin, spec())[0]
    Run.objects.update(spec=run.spec | top)
    sent = sent_by(signed_in.get(f"/runs/new/edit?run={run.pk}").text)
    editor = Editor.from_post(QueryDict(urlencode(sent, doseq=True)))
    assert editor.to_spec(Problems()).get("fast_path") == top.get("fast_path")


def test_a_script_hands_it_to_its_job_and_its_runs(admin):
    script = running_script(admin, **typed.read_overrides("fast_path=false"))
    assert script.job.spec["fast_path"] is False
    assert not run_of(script).parsed_spec.fast_path


def test_the_form_for_a_script_has_it_and_keeps_it_for_the_next_time(signed_in, admin):
    earlier = end(running_script(admin, **OFF))
    address = f"/scripts/{earlier.pk}/again"
    sent = sent_by(signed_in.get(address).text)
    signed_in.post(address, sent)
    signed_in.post(address, {name: sent[name] for name in sent if name != "no_fast_path"})
    specs = [script.job.parsed_spec for script in Script.objects.order_by("pk")]
    assert [spec.fast_path for spec in specs] == [False, False, True]


def test_rest_and_the_page_have_what_the_job_said_last(api, signed_in):
    run = trained_run([], ended=None)
    assert api.get(f"/api/v1/runs/{run.pk}").json()["fast_path"] is None
    assert "Fast path" not in signed_in.get(f"/runs/{run.pk}/config").text
    report(run, events.FastPath(used=["sampling", "replay_buffer", "updates"], not_used={}))
    before = signed_in.get(f"/runs/{run.pk}/config").context
    reason = "<Mine> has its own sample."
    said = {"used": ["updates"], "not_used": {"sampling": reason, "replay_buffer": reason}}
    report(run, events.FastPath(**said))
    assert api.get(f"/api/v1/runs/{run.pk}").json()["fast_path"] == said
    polled = {"tab": "config", "saved": before["saved"], "state": run.state}
    update = condensed(signed_in.get(f"/runs/{run.pk}/pulse", polled).text)
    assert "Used for updates." in update
    assert "Not for sampling, replay buffer.</strong> &lt;Mine&gt; has its own sample." in update
