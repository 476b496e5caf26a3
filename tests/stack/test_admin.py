import re

import pytest
from django.contrib import admin as panel
from django.contrib.auth.models import Permission
from django.db import connection
from django.test.utils import CaptureQueriesContext

from rlweb.accounts.models import Action
from rlweb.runs.selectors.checkpoints import checkpoints_of_run
from rlweb.runs.services import checkpoints
from tests.accounts import world as worlds
from tests.builders import spec, stored_run, trained_run


def pages():
    yield from ("/admin/", "/admin/disk/")
    for model in panel.site._registry:
        base = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        yield base
        if first := model.objects.order_by("pk").first():
            yield from (f"{base}{first.pk}/change/", f"{base}{first.pk}/delete/")


def queries_of(client, path):
    with CaptureQueriesContext(connection) as asked:
        assert client.get(path, follow=True).status_code in (200, 403), path
    return [each["sql"] for each in asked]


def test_no_page_reads_points_or_asks_more_as_runs_grow(signed_in, two_cpus):
    world = worlds.build()
    few = {path: len(queries_of(signed_in, path)) for path in pages()}
    assert len(few) > 25
    for _ in range(20):
        run = stored_run(state="queued")
        type(run).objects.filter(pk=run.pk).update(project=world.project)
    for path, count in few.items():
        asked = queries_of(signed_in, path)
        assert len(asked) <= count, path
        assert not re.search('(FROM|JOIN) "(metrics|episodes)_', " ".join(asked)), path


def test_staff_see_only_their_own_projects_rows(client, two_cpus):
    outsider = worlds.build().outsider
    outsider.is_staff = True
    outsider.save()
    outsider.user_permissions.set(Permission.objects.all())
    client.force_login(outsider)
    for path in pages():
        assert worlds.HUSH not in client.get(path, follow=True).text, path
    for kind in (
        "accounts/user",
        "accounts/token",
        "accounts/project",
        "auth/group",
        "alerts/webhook",
    ):
        assert client.get(f"/admin/{kind}/").status_code == 403
        assert client.post(f"/admin/{kind}/add/").status_code == 403


def test_an_administrator_cannot_delete_themselves(signed_in, admin):
    chosen = {"action": "delete_selected", "_selected_action": admin.pk, "post": "yes"}
    assert signed_in.post("/admin/accounts/user/", chosen).status_code == 403


def test_deleting_many_runs_is_judged_in_a_few_queries(signed_in):
    ended = [stored_run(state="finished").pk for _ in range(30)]
    chosen = {"action": "delete_selected", "_selected_action": [*ended, stored_run("live").pk]}
    with CaptureQueriesContext(connection) as asked:
        assert "live has not ended" in signed_in.post("/admin/runs/run/", chosen).text
    assert len(asked) < 20


def test_cleaning_up_keeps_the_latest_the_best_and_the_pinned(signed_in, two_cpus):
    run = trained_run([1, 9, 2, 3, 4], spec(top={"checkpoints": {"keep_best": 5}}))
    checkpoints.pin(checkpoints_of_run(run).get(iteration=1), is_pinned=True)
    disk_use = signed_in.get("/admin/disk/").text
    assert "35\xa0bytes" in disk_use
    assert '/checkpoints">' in disk_use
    chosen = {"action": "thin_out", "_selected_action": run.pk}
    assert "Freed 14" in signed_in.post("/admin/runs/run/", chosen, follow=True).text
    assert [each.iteration for each in checkpoints_of_run(run)] == [5, 2, 1]
    assert Action.objects.filter(who="admin", verb="deleted").count() == 2


@pytest.mark.parametrize("path", ["add/", "1/change/", "1/delete/"])
def test_the_record_cannot_be_rewritten(signed_in, path):
    Action.objects.create(pk=1, who="someone", verb="deleted", what="run 1", project="Default")
    assert signed_in.post(f"/admin/accounts/action/{path}", {"post": "yes"}).status_code == 403


def test_each_control_of_a_users_form_has_a_name(signed_in, admin):
    page = signed_in.get(f"/admin/accounts/user/{admin.pk}/change/").text
    controls = re.findall(r'<(?:select|input type="(?:text|checkbox)")[^>]*>', page)
    labelled = re.findall(r'<label[^>]* for="([^"]+)"', page)
    unnamed = [
        control
        for control in controls
        if "aria-label" not in control and not any(f'id="{name}"' in control for name in labelled)
    ]
    assert controls
    assert unnamed == []
