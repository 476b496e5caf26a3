"""Scripts beside the rest: permissions, the queue, webhooks, shutdown, backups and deletion."""

import json

import pytest
from django.contrib.auth.models import Permission
from django.core.exceptions import PermissionDenied

from rlweb.accounts.models import Project
from rlweb.alerts import services as alerts
from rlweb.alerts.models import Delivery, Webhook
from rlweb.alerts.selectors import diagnosis_of
from rlweb.packages.models import Package
from rlweb.runs.models import LIVE, Job, LogChunk, Run
from rlweb.runs.services import deletion
from rlweb.scheduler import retries
from rlweb.scripts.models import Script
from rlweb.scripts.services import actions
from rlweb.stack import backups
from tests.builders import iteration, report
from tests.scripts.builders import end, queued_run_of, queued_script, run_of, running_script, tell
from tests.scripts.trials import Tune, ended, queued
from tests.trash.removing import remove_deleted_runs
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")
REPEATED = {"source": {"script": "train.py", "args": ["-v"]}, "code": {"package": "mine"}}


def test_a_member_who_may_not_bring_code_repeats_a_command_line_with_other_settings(admin, member):
    queued_script(admin, "-v")
    config = {"training": {"lr": 0.1}, "environment": {"env": "CartPole-v1"}}
    assert actions.launch(member, REPEATED | {"config": config}).owner == member


@pytest.mark.parametrize(
    "change",
    [
        {"source": {"script": "tools/clean.py", "args": ["-v"]}},
        {"source": {"script": "train.py", "args": ["-v", "--model", "other.Net"]}},
        {"source": {"script": "train.py", "args": ["-v"], "folder": "tools"}},
        {"config": {"environment": {"env": "tools.clean.Everything"}}},
    ],
)
def test_only_those_who_may_bring_code_choose_what_is_run(admin, member, change):
    queued_script(admin, "-v")
    with pytest.raises(PermissionDenied, match="may not bring code"):
        actions.launch(member, REPEATED | change)
    actions.launch(admin, REPEATED | change)
    actions.launch(member, REPEATED | change)


def test_the_cluster_page_names_a_script_only_to_its_project(client, admin, member):
    script = queued_script(admin, "--secret", project=Project.objects.create(name="closed"))
    client.force_login(admin)
    assert f'href="/scripts/{script.pk}"' in client.get("/cluster").text
    client.force_login(member)
    page = client.get("/cluster").text
    assert "In another project" in page
    assert "--secret" not in page


def test_staff_see_their_projects_scripts_in_the_queue(client, admin, member):
    script = queued_script(admin)
    member.is_staff = True
    member.save()
    member.user_permissions.add(Permission.objects.get(codename="view_queuedjob"))
    client.force_login(member)
    assert script.label in client.get("/admin/runs/queuedjob/").text


def test_a_webhook_hears_of_a_scripts_end_unless_a_run_has_said_it(admin):
    Webhook.objects.create(name="chat", url="http://127.0.0.1:1")
    end(running_script(admin), "failed", reason="No module named torchvision.")
    run_of(training := running_script(admin))
    end(training, "failed")
    run_of(plotting := running_script(admin), events.Ended(state="finished"))
    end(plotting, "failed")
    alerts.announce_ends()
    alerts.announce_ends()
    bodies = [json.loads(body) for body in Delivery.objects.values_list("body", flat=True)]
    told = sorted(body["event"] for body in bodies)
    assert told == ["failed", "finished", "script_failed", "script_failed"]
    assert any("torchvision" in body["text"] for body in bodies)


def test_no_warning_blames_the_environment_for_episodes_that_cannot_be_tracked(admin):
    script = running_script(admin)
    tracked, untracked = (run_of(script, iteration(5), is_old_stack=old) for old in (False, True))
    assert [check.kind.name for check in diagnosis_of(tracked).causes] == ["no-episodes"]
    assert diagnosis_of(untracked).causes == []


def test_a_checkpoint_that_would_never_come_cannot_be_asked_for(api, admin):
    run = run_of(running_script(admin), is_old_stack=True)
    assert api.post(f"/api/v1/runs/{run.pk}/checkpoints").status_code == 409


def test_a_member_who_may_not_bring_code_cannot_choose_it_by_a_spec_either(client, admin, member):
    queued_script(admin, "-v")
    client.force_login(member)
    other = REPEATED | {"source": {"script": "tools/clean.py"}}
    for route in ("runs", "checks"):
        assert client.post(f"/api/v1/{route}", other, "application/json").status_code == 403
    assert Job.objects.count() == 1
    assert client.post("/api/v1/runs", REPEATED, "application/json").status_code == 201


def test_a_shutdown_stops_a_script_and_its_runs_and_queues_nothing(admin):
    script = running_script(admin)
    training, _ = run_of(script), queued_run_of(script)
    retries.pause_all()
    report(training, events.Ended(state="stopped"))
    end(script, "stopped")
    assert list(Job.objects.values_list("state", "reason")) == 3 * [
        ("stopped", retries.SCRIPT_STOPPED)
    ]


def test_a_restored_backup_has_no_live_script(admin):
    run_of(running_script(admin))
    assert backups._disown_live_jobs() == 1
    assert not Job.objects.filter(state__in=LIVE)


def test_a_script_is_deleted_once_it_has_ended(api, admin):
    script = running_script(admin)
    assert api.delete(f"/api/v1/scripts/{script.pk}").status_code == 409
    end(tell(script, events.Log(text="said")))
    assert api.delete(f"/api/v1/scripts/{script.pk}").status_code == 204
    assert (Job.objects.count(), LogChunk.objects.count()) == (0, 0)


def test_a_script_is_deleted_restored_and_removed_with_its_runs(api, admin):
    script = tell(running_script(admin), events.Log(text="said"))
    run, _ = run_of(script), run_of(script)
    address = f"/api/v1/scripts/{end(script).pk}"
    api.delete(address)
    assert (api.get(address).status_code, Run.objects.count()) == (404, 0)
    deletion.restore_all(Run.with_deleted.filter(pk=run.pk))
    remove_deleted_runs()
    assert api.get(f"{address}/log").text == "said"
    api.delete(address)
    remove_deleted_runs()
    assert [model.objects.count() for model in (Script, Job, LogChunk)] == [0, 0, 0]


def test_a_scripts_sweep_is_listed_on_its_page_and_deleted_with_it(api, signed_in, admin):
    tune = Tune(script := running_script(admin))
    tune.send(queued("a"), queued("b"), ended("a"), ended("b"), ending="finished")
    assert f'href="/sweeps/{tune.sweep.pk}"' in signed_in.get(script.get_absolute_url()).text
    assert api.get(f"/api/v1/scripts/{script.pk}").json()["sweeps"] == [tune.sweep.pk]
    signed_in.post(f"/scripts/{end(script).pk}/delete")
    assert (script.sweeps.count(), Run.objects.count()) == (0, 0)
    remove_deleted_runs()
    assert not Job.objects.exists()


def test_a_script_keeps_its_package_and_its_project_from_being_deleted(signed_in, admin):
    project = Project.objects.create(name="lab")
    queued_script(admin, project=project)
    package = Package.objects.get()
    for address in (f"packages/package/{package.pk}", f"accounts/project/{project.pk}"):
        assert "1 scripts" in signed_in.post(f"/admin/{address}/delete/", {"post": "yes"}).text
    assert Script.objects.exists()
