"""Variables for a script, any of which may be a secret."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission
from django.core.exceptions import PermissionDenied
from django.core.management.base import CommandError
from django.utils import timezone

from rlweb.accounts.services import digest
from rlweb.packages import variables
from rlweb.packages.models import Variables
from rlweb.runs.models import Job
from rlweb.runs.services import actions as runs
from rlweb.scheduler.event_handlers import claim, ticket_of
from rlweb.scripts import tasks
from rlweb.scripts.models import Script
from rlweb.stack.management.commands.run import _variables
from tests.builders import report
from tests.scripts.builders import end, queued_script, run_of, running_script, tell
from tests.scripts.trials import Tune, ended, queued
from trainer.report.calls import Claim
from trainer.report.events import Ended, Log
from trainer.report.trials import ExperimentBatch
from trainer.spec.problems import SpecError

pytestmark = pytest.mark.usefixtures("two_cpus")
SECRET = "hunter2.hunter2"
VALUES = {"API_KEY": SECRET, "PEM": f"first line of it\n{SECRET}+more", "LEVEL": "3", "EMPTY": ""}


def post(client, values):
    return client.post("/api/v1/variables", {"values": values}, "application/json")


@pytest.fixture
def source(api):
    return {"script": "train.py", "variables": post(api, VALUES).json()["key"]}


def test_only_the_job_gets_the_values(api, signed_in, admin, source):
    script = running_script(admin, source=source)
    Job.objects.update(submission_id="one")
    script.job.refresh_from_db()
    assignment = claim(Claim(submission_id="one", ticket=ticket_of(script.job), token="t" * 32))
    assert (assignment.variables, SECRET in repr(assignment)) == (VALUES, False)

    tell(script, Log(text=f"level 3, {SECRET}, {VALUES['PEM']}\n"))
    failed = Ended(state="failed", reason=f"Bad key {SECRET}", traceback=SECRET)
    run = report(run_of(script), failed)
    end(script, "failed", reason=SECRET, own_traceback=SECRET)
    assert api.get(f"/api/v1/runs/{run.pk}/log").text == "level 3, $API_KEY, $PEM\n$PEM\n"
    assert run.reason == "Bad key $API_KEY"
    assert "API_KEY, EMPTY, LEVEL, PEM" in signed_in.get(f"/scripts/{script.pk}").text
    assert SECRET not in str([*Job.objects.values(), *Variables.objects.values()])
    assert variables.values_in(run.spec) == VALUES


def test_the_error_of_a_tune_trial_does_not_show_them(client, admin, source):
    tune = Tune(running_script(admin, source=source))
    Job.objects.update(token_digest=digest("t" * 32))
    updates = [queued("a"), ended("a", "failed", f"Bad key {SECRET}")]
    batch = ExperimentBatch(
        key="0" * 32, settings=tune.settings, process="main", first=1, updates=updates
    )
    headers = {"Authorization": f"Bearer {'t' * 32}"}
    route = "/api/v1/ingest/experiment"
    client.post(route, batch.model_dump_json(), "application/json", headers=headers)
    assert tune.run("a").reason == "Bad key $API_KEY"


def test_only_their_owner_launches_with_them(api, signed_in, admin, member, source):
    script = end(running_script(admin, source=source))
    form = {"package": "mine", "script": "train.py", "arguments": "--other"}
    assert signed_in.post(f"/scripts/{script.pk}/again", form).status_code == 302
    assert Script.objects.latest("pk").source.variables == source["variables"]
    assert post(api, VALUES).json()["key"] == source["variables"]

    member.user_permissions.add(Permission.objects.get(codename="bring_code"))
    with pytest.raises(PermissionDenied, match="Only the user who gave"):
        queued_script(member, source=source)
    with pytest.raises(PermissionDenied, match="Only the user who gave"):
        runs.launch(member, {"source": source, "code": {"package": "mine"}})
    assert variables.store(member, VALUES).key != source["variables"]
    with pytest.raises(SpecError, match="not stored here"):
        queued_script(admin, source=source | {"variables": "env-0"})


def test_giving_them_takes_the_permission_to_bring_code(client, member):
    client.force_login(member)
    assert post(client, {"LD_PRELOAD": "mine.so"}).status_code == 403


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "Give 1 to 100"),
        ({"BIG": SECRET * 3000}, "at most 32 KB"),
        ({SECRET: "x"}, "A name has"),
        ({"RAY_ADDRESS": SECRET}, "cannot be given"),
        ({"KEY": SECRET + "${HOME}"}, "Ray would expand"),
        ({"KEY": [SECRET]}, "Not a valid string"),
    ],
)
def test_a_refusal_never_repeats_a_value(api, values, cause):
    reply = post(api, values)
    assert (reply.status_code, cause in reply.text, SECRET in reply.text) == (400, True, False)


def test_they_are_removed_with_the_last_job_that_names_them(admin, source):
    script = queued_script(admin, source=source)
    variables.store(admin, {"UNUSED": "1"})
    tasks.remove_unused_variables()
    assert Variables.objects.count() == 2
    Variables.objects.update(stored_at=timezone.now() - timedelta(days=2))
    tasks.remove_unused_variables()
    assert Variables.objects.get().key == source["variables"]
    script.job.delete()
    tasks.remove_unused_variables()
    assert not Variables.objects.exists()


def test_the_command_takes_a_value_from_the_shell_or_from_its_argument(monkeypatch):
    monkeypatch.setenv("MINE", SECRET)
    assert _variables(["MINE", "A=b=c", "EMPTY="]) == {"MINE": SECRET, "A": "b=c", "EMPTY": ""}
    with pytest.raises(CommandError, match="--env ABSENT is not set"):
        _variables(["ABSENT"])
    with pytest.raises(CommandError, match="--env number 2 is not set"):
        _variables(["MINE", SECRET])
