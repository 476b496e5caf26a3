"""No route ignores a parameter."""

import json
from pathlib import Path

import pytest

from rlweb.web.parameters import _operations, _shape_of
from tests.accounts import world as worlds
from tests.accounts.test_every_route import EXPECTED, path_of
from tests.accounts.world import HUSH, JOB_TOKEN
from tests.files import zipped

JSON = "application/json"
RELEASED_SCHEMA = Path(__file__).parents[1] / "releases" / "0.1.0" / "schema.json"


@pytest.fixture
def world(two_cpus):
    return worlds.build()


def test_every_route_refuses_an_unknown_query_parameter(signed_in, world):
    accepted = []
    for route, method in EXPECTED:
        reply = signed_in.generic(method, f"{path_of(route, world)}?nonsense=1")
        if reply.status_code != 400 or "no such parameter" not in reply.text:
            accepted.append((method, route))
    assert accepted == [("GET", "healthz")]


def test_every_rest_route_refuses_an_unknown_field_in_its_body(api, world):
    accepted = []
    for (route, method), rule in EXPECTED.items():
        file_routes = ("imports", "convert", "<reference>", "ingest/part")
        takes_a_file = route.endswith(file_routes) and method == "POST"
        if not route.startswith("api/") or takes_a_file:
            continue
        token = {"Authorization": f"Bearer {JOB_TOKEN}"} if rule == "job" else {}
        reply = api.generic(method, path_of(route, world), '{"nonsense": 1}', JSON, headers=token)
        if reply.status_code != 400 or not ("nonsense" in reply.text or "no body" in reply.text):
            accepted.append((method, route, reply.status_code))
    assert accepted == []


def test_every_parameter_of_the_released_schema_is_still_known():
    for path, operations in json.loads(RELEASED_SCHEMA.read_text())["paths"].items():
        for method, operation in operations.items():
            names = {p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"}
            assert names <= set(_operations()[_shape_of(path), method].names), path


@pytest.mark.parametrize(
    ("route", "name", "words"),
    [
        ("metrics?algorithm=DQN", "algorithm", "no such parameter"),
        ("runs?stat=failed", "stat", "Did you mean state?"),
        ("runs?state=failed&state=running", "state", "one value"),
        ("runs?archived=maybe", "archived", "true or false"),
        ("runs?limit=many", "limit", "whole number"),
        ("runs?limit=0", "limit", "whole number"),
        ("runs/{run}?state=failed", "state", "It takes none"),
        ("runs/{run}/matchups?limit=1", "limit", "no such parameter"),
        ("runs/{run}/episodes?format=csv&limit=1", "limit", "no effect"),
        ("metrics?run={run}&q=lr>1", "q", "no effect"),
        ("bands?run={run}&at=5", "at", "no effect"),
        ("verdict?run={run}&centre=iqm", "centre", "no effect"),
    ],
)
def test_the_error_names_the_parameter(api, world, route, name, words):
    reply = api.get(f"/api/v1/{route.format(run=world.run.pk)}")
    assert reply.status_code == 400
    assert words in reply.json()["errors"][name][0]


def test_a_mistyped_field_gets_the_nearest_name(api, world):
    reply = api.post(f"/api/v1/runs/{world.run.pk}/stop", {"froce": True}, JSON)
    assert "Did you mean force?" in reply.json()["errors"]["froce"][0]


def test_a_snapshot_that_is_brought_again_takes_no_zip_and_no_other_project(api, world):
    route = "/api/v1/packages/" + api.get(f"/api/v1/packages/{HUSH}-code").json()["package"]
    assert "body" in api.post(route, zipped({"a.py": b""}), "application/zip").json()["errors"]
    assert "project" in api.generic("POST", f"{route}?project=Default").json()["errors"]
    as_the_released_command_asks = "as_is=True&modified=False&project="
    assert api.generic("POST", f"{route}?{as_the_released_command_asks}").status_code == 201


def test_the_list_of_projects_has_pages_as_every_list_has(api, world):
    first = api.get("/api/v1/projects?limit=1").json()
    second = api.get(first["next"]).json()
    names = [project["name"] for page in (first, second) for project in page["results"]]
    assert (names, second["next"]) == (["Default", world.project.name], None)


def test_a_job_of_another_version_still_reports(client, world):
    """Its events may lack the fields that came later, and have some that have since gone."""
    job = world.run.jobs.get(kind="train")
    batch = {"first": job.events_stored + 1, "events": [{"kind": "log", "text": "a", "gone": 1}]}
    reply = client.post(
        "/api/v1/ingest", batch, JSON, headers={"Authorization": f"Bearer {JOB_TOKEN}"}
    )
    assert reply.json()["stored"] == batch["first"]


def test_what_the_release_took_on_purpose_is_still_taken(api, world):
    for route in ("runs?format=json", f"episodes/{world.episode.pk}?superseded=true"):
        assert api.get(f"/api/v1/{route}").status_code == 200
    assert api.get("/healthz?t=1").json() == api.get("/healthz").json()
