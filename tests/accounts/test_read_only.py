"""A read-only token changes nothing, on any route, with requests that work for a member."""

import pytest
from django.db import connection, transaction
from django.test import Client

from rlweb.accounts import services
from rlweb.accounts.models import Token
from rlweb.packages.models import Snapshot
from rlweb.packages.services import register_folder
from rlweb.runs.models import Checkpoint, Job
from rlweb.runs.services import actions as runs
from rlweb.runs.services import checkpoints
from rlweb.sweeps import services as sweeps
from rlweb.sweeps.launching import finish_if_done
from rlweb.sweeps.selectors import runs_in
from tests.accounts import world as worlds
from tests.accounts.test_every_route import EXPECTED, METHODS, every_route, path_of
from tests.builders import checkpoint, iteration, report, spec, start
from tests.files import zipped
from tests.imports.test_importing import lines, result
from tests.sweeps.builders import play

CALLBACKS = """
from ray.rllib.callbacks.callbacks import RLlibCallback

class {name}(RLlibCallback):
    pass
"""
WITH_NEW_CODE = spec(top={"code": {"package": "folder", "callbacks": ["hooks:Added"]}})
NEEDS_RAY = "api/v1/probes"


@pytest.fixture
def world(two_cpus, admin, tmp_path):
    """It has a registered folder that has changed since its last snapshot."""
    world = worlds.build()
    (tmp_path / "hooks.py").write_text(CALLBACKS.format(name="First"))
    register_folder(admin, "folder", str(tmp_path), world.project)
    (tmp_path / "hooks.py").write_text(CALLBACKS.format(name="Added"))
    world.live = start(runs.launch(world.member, spec(), project=world.project)[0])
    world.ended = runs.launch(world.member, spec(), project=world.project)[0]
    runs.stop(world.ended, world.member)
    world.spare = report(world.live, iteration(1), *checkpoint()).job.checkpoints.get()
    checkpoints.pin(world.spare, is_pinned=True)
    report(world.live, iteration(2), *checkpoint())
    Checkpoint.objects.update(is_pinned=False)
    Job.objects.filter(pk=world.recording.pk).update(state="finished")
    rates = spec(training={"lr": {"grid_search": [0.1, 0.2]}})
    world.ended_sweep = sweeps.launch(world.member, rates, project=world.project)[0]
    for run in runs_in(world.ended_sweep):
        play(run, [1])
    finish_if_done(world.ended_sweep)
    return world


def request_for(route, method, world):
    """Returns the arguments of a request that does a member's bidding."""
    path, body = path_of(route, world), {}
    match method, route.removeprefix("api/v1/"):
        case "POST", "runs" | "plan" | "checks" | "presets" | "imports" | "sweeps" as name:
            path += f"?project={world.project}"
            archive = zipped({"result.json": lines(result(1)).encode()})
            body = {"imports": archive, "presets": spec(), "sweeps": WITH_NEW_CODE | {"seeds": 2}}
            body = body.get(name, WITH_NEW_CODE)
        case "POST", "setup-tests":
            path, body = f"{path}?project={world.project}", WITH_NEW_CODE
        case "POST", "scripts":
            path += f"?project={world.project}"
            body = {"source": {"script": "hooks.py"}, "code": {"package": "folder"}}
        case "POST", "packages/<reference>":
            body = zipped({"new.py": b""})
        case "POST", "checkpoints/<checkpoint>/dataset-jobs":
            body = {"name": "demos"}
        case "POST", "reports":
            body = {"title": "new"}
        case "PATCH", "reports/<pk>":
            body = {"text": "changed", "version": 1}
        case "POST", "variables":
            body = {"values": {"LEVEL": "3"}}
        case "POST", "convert":
            body = {"run": "PPO", "env": "CartPole-v1", "config": {"lr": 0.001}}
        case "POST", "ingest/register":
            body = {"token": "t" * 32, "name": "a", "algorithm": "PPO", "config": "{}"}
        case "POST", "sweeps/<pk>/seeds":
            body = {"seeds": 1, "configuration": world.sweep.configurations.get().number}
        case "POST", "sweeps/<pk>/confirm":
            path = path.replace(f"/{world.sweep.pk}/", f"/{world.ended_sweep.pk}/")
        case "POST", "runs/<pk>/stop" | "runs/<pk>/checkpoints":
            path = path.replace(f"/{world.run.pk}/", f"/{world.live.pk}/")
        case "PUT", "layout":
            path, body = f"{path}?project={world.project}", {"x": "iteration"}
        case "PATCH", "runs/<pk>":
            body = {"notes": "changed"}
        case "PATCH", "checkpoints/<pk>":
            body = {"pinned": True}
        case "DELETE", "runs/<pk>":
            path = f"/api/v1/runs/{world.ended.pk}"
        case "DELETE", "checkpoints/<pk>":
            path = f"/api/v1/checkpoints/{world.spare.pk}"
        case "GET", _ if "<reference>" in route:
            path = "/" + route.replace("<reference>", "folder")
    if method == "GET":
        return {"path": path}
    kind = "application/zip" if isinstance(body, bytes) else "application/json"
    return {"path": path, "data": body, "content_type": kind}


def all_that_is_stored(folder):
    """Returns every row and every file, less the time at which a token was last used."""
    Token.objects.update(last_used_at=None)
    with connection.cursor() as cursor:
        stored = {}
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            stored[table] = sorted(map(repr, cursor.fetchall()))
    return stored | {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_route_changes_the_database_or_the_data_folder(world, settings):
    reader = Client(headers={"Authorization": f"Bearer {world.read_only}"})
    before = all_that_is_stored(settings.DATA_DIR)
    for route in every_route():
        for method in METHODS:
            reply = getattr(reader, method.lower())(**request_for(route, method, world))
            reply.getvalue()
            assert reply.status_code < 500 or route == "healthz", (method, route)
        after = all_that_is_stored(settings.DATA_DIR)
        assert [key for key in before | after if before.get(key) != after.get(key)] == [], route


def test_those_requests_work_with_a_token_that_may_write(world):
    secret = services.issue_token(Token(user=world.member, name="writes"))
    writer, refused = Client(headers={"Authorization": f"Bearer {secret}"}), {}
    for (route, method), rule in EXPECTED.items():
        is_a_users_write = method != "GET" and rule not in ("job", "open", "staff")
        if not route.startswith("api/") or not is_a_users_write or route == NEEDS_RAY:
            continue
        with transaction.atomic():
            if method == "DELETE" and route in ("api/v1/sweeps/<pk>", "api/v1/scripts/<pk>"):
                writer.post(path_of(f"{route}/stop", world), {}, "application/json")
            reply = getattr(writer, method.lower())(**request_for(route, method, world))
            if reply.status_code >= 300:
                refused[method, route] = reply.text
            transaction.set_rollback(True)
    assert not refused, str(refused)


def test_a_plan_reads_the_folder_as_it_is_now_and_keeps_no_snapshot(client, world):
    client.force_login(world.viewer)
    before = Snapshot.objects.count()
    assert client.post(**request_for("api/v1/plan", "POST", world)).json()["fits"]
    assert Snapshot.objects.count() == before


@pytest.mark.parametrize("page", ["/code/folder", "/runs/new/edit?package=folder"])
def test_a_page_takes_a_snapshot_for_a_member_and_not_for_a_viewer(client, world, page):
    world.viewer.memberships.filter(project__is_default=True).delete()
    for user, snapshots in ((world.viewer, 1), (world.member, 2)):
        client.force_login(user)
        assert client.get(page).status_code == 200
        assert Snapshot.objects.filter(package__name="folder").count() == snapshots
