import pytest

from rlweb.accounts.models import Project, Role
from rlweb.accounts.selectors import can_work_in, changeable_by
from rlweb.alerts import webhooks
from rlweb.alerts.models import Webhook
from rlweb.runs.models import Run
from tests.accounts import world as worlds
from tests.accounts.world import HUSH
from tests.builders import default_project, spec, stored_run
from tests.files import zipped
from tests.imports.test_importing import lines, result
from tests.markup import condensed

JSON = {"content_type": "application/json"}


@pytest.fixture
def world(two_cpus):
    return worlds.build()


def test_one_person_alone_sees_nothing_of_projects(signed_in, two_cpus):
    run = stored_run()
    for path in ("/", "/runs/new/edit", "/runs/import", "/code", f"/runs/{run.pk}"):
        assert "project" not in signed_in.get(path).text.lower(), path


def test_a_run_goes_to_the_named_project_and_its_clone_and_fork_follow(client, world):
    client.force_login(world.member)
    launch = lambda query: client.post(f"/api/v1/runs?{query}", spec(), **JSON).json()  # noqa: E731
    assert launch("")["project"] == "Default"
    assert launch(f"project={HUSH}+project")["project"] == world.project.name
    assert "Did you mean Default" in launch("project=Defautl")["errors"]["project"][0]
    fork = client.post(f"/api/v1/runs/{world.run.pk}/fork", {}, **JSON).json()
    assert fork["project"] == world.project.name
    editor = condensed(client.get(f"/runs/new/edit?run={world.run.pk}").text)
    assert f"selected>{world.project}<" in editor
    found = client.get("/api/v1/runs?q=project%3Ddefault").json()["results"]
    assert [each["project"] for each in found] == ["Default"]


@pytest.mark.parametrize("who", ["outsider", "member"])
def test_a_projects_code_and_weights_do_not_reach_a_run_that_others_see(client, world, who):
    client.force_login(getattr(world, who))
    modules = {"m": {"checkpoint": world.checkpoint.pk}}
    for top, words in (
        ({"code": {"package": f"{HUSH}-code"}}, "There is no package"),
        (
            {"mapping": [{"agents": "*", "module": "m"}], "modules": modules},
            "There is no checkpoint",
        ),
    ):
        data = spec(env="pettingzoo:mpe/simple-v3", top=top)
        for route in ("plan", "runs", "presets"):
            assert words in client.post(f"/api/v1/{route}", data, **JSON).text


def test_naming_a_projects_package_does_not_show_its_code_in_a_diff(client, world):
    run = stored_run(top={"code": {"package": f"{HUSH}-code"}})
    for user, is_shown in ((world.outsider, False), (world.viewer, True)):
        client.force_login(user)
        page = client.get(f"/diff?a=preset-ppo-cartpole&b=run-{run.pk}").text
        assert (f"{HUSH}.py" in page) == is_shown


def test_nothing_meant_for_one_project_lands_in_another(client, world):
    client.force_login(world.member)
    put = lambda query: client.post(  # noqa: E731
        f"/api/v1/packages/src?{query}", zipped({"a.py": query.encode()}), "application/zip"
    )
    assert put("project=Default").status_code == 201
    assert "src is in Default" in put(f"project={HUSH}+project").text
    fork = client.post(f"/api/v1/runs/{world.run.pk}/fork?project=Default", {}, **JSON)
    assert "stays with its parent" in fork.text
    assert (
        f"project={HUSH}+project&amp;preset="
        in client.get(f"/runs/new?project={HUSH}+project").text
    )
    client.force_login(world.viewer)
    assert ">Default<" in condensed(client.get(f"/runs/new/edit?run={world.run.pk}").text)


@pytest.mark.parametrize("route", ["runs", "sweeps", "presets", "packages"])
def test_a_list_is_filtered_by_project(client, world, route):
    client.force_login(world.viewer)
    found = (
        client.get(f"/api/v1/{route}", {"project": each}) for each in (world.project, "Default")
    )
    assert [bool(each.json()["results"]) for each in found] == [True, False]


def test_what_someone_began_stops_when_they_leave_and_another_can_take_it_up(client, world):
    client.force_login(world.member)
    about = {"token": "t" * 32, "name": "a", "algorithm": "PPO", "config": "{}"}
    client.post("/api/v1/ingest/register", about | {"project": world.project.name}, **JSON)
    script = {"headers": {"Authorization": f"Bearer {about['token']}"}, **JSON}
    assert client.post("/api/v1/ingest", {}, **script).status_code == 400
    world.member.memberships.all().delete()
    assert client.post("/api/v1/ingest", {}, **script).status_code == 401
    client.force_login(world.owner)
    more = {"seeds": 1, "configuration": world.sweep.configurations.get().number}
    runs = client.post(f"/api/v1/sweeps/{world.sweep.pk}/seeds", more, **JSON).json()["runs"]
    assert (len(runs), Run.objects.get(pk=runs[-1]).owner) == (3, world.owner)


def test_a_search_suggests_no_setting_of_another_project(client, world):
    for user, is_told in ((world.outsider, False), (world.viewer, True)):
        client.force_login(user)
        assert (
            "sutton_barto_reward" in client.get("/api/v1/runs?q=sutton_barto_rewar=1").text
        ) == is_told


def test_one_trial_imported_into_two_projects_makes_two_runs(client, world):
    archive = zipped({"result.json": lines(result(1)).encode()})
    for user, query in ((world.member, f"project={HUSH}+project"), (world.outsider, "")):
        client.force_login(user)
        (pk,) = client.post(f"/api/v1/imports?{query}", archive, "application/zip").json()["runs"]
        assert Run.objects.get(pk=pk).owner == user


def test_an_owner_gives_and_takes_roles(client, world):
    page, run = world.project.get_absolute_url(), world.run.get_absolute_url()
    for typed, statuses in (
        ({"role": "viewer"}, (200, 403)),
        ({"role": "member"}, (200, 302)),
        ({}, (404, 404)),
    ):
        client.force_login(world.owner)
        assert client.post(page, {"username": "outsider", **typed}).status_code == 302
        client.force_login(world.outsider)
        assert (client.get(run).status_code, client.post(run).status_code) == statuses
    client.force_login(world.owner)
    refused = client.post(page, {"username": "nobody", "role": "member"})
    assert ("No one has this name" in refused.text, 'value="nobody"' in refused.text) == (
        True,
        True,
    )


def test_the_default_project_is_closed_until_it_is_opened(client, db):
    run = stored_run()
    client.force_login(worlds.person("newcomer"))
    assert client.get(run.get_absolute_url()).status_code == 404
    assert "member of no project" in client.post("/api/v1/runs", spec(), **JSON).json()["detail"]
    Project.objects.update(everyone="viewer")
    assert client.get(run.get_absolute_url()).status_code == 200


def test_a_projects_webhook_hears_only_of_its_runs(world):
    for project in (None, world.project, default_project()):
        Webhook.objects.create(name=str(project), url="http://127.0.0.1:1", project=project)
    webhooks.tell(world.run, "failed", "it", "")
    told = Webhook.objects.filter(deliveries__subject="it")
    assert sorted(map(str, told)) == ["None", world.project.name]


@pytest.mark.parametrize("everyone", ["", Role.VIEWER, Role.MEMBER])
def test_work_goes_on_in_the_projects_that_its_user_may_change(member, admin, everyone):
    for role in ("", *Role.values):
        project = Project.objects.create(name=f"as {role}", everyone=everyone)
        if role:
            member.memberships.create(project=project, role=role)
        for user in (member, admin):
            assert can_work_in(user, project) == (project in changeable_by(user))
