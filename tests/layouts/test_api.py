import pytest

from rlweb.accounts.models import Action, Project
from rlweb.layouts.models import Layout
from tests.builders import default_project

URL = "/api/v1/layout"
DEFAULT = {"x": "env_steps", "smooth": 0, "panels": []}
MINE = {
    "x": "iteration",
    "smooth": 0.5,
    "panels": [{"key": "Return", "pinned": True}, {"key": "a", "metrics": [" kl"], "width": 6}],
}


@pytest.fixture
def put(api):
    return lambda body, query="": api.put(URL + query, body, "application/json")


def test_each_project_has_its_own_layout_and_an_empty_body_gives_the_default(api, put, admin):
    other = Project.objects.create(name="other")
    assert put(MINE, "?project=other").json() == MINE | {"version": 1, "saved_by": "admin"}
    assert api.get(URL).json() == DEFAULT | {"version": 0, "saved_by": None}
    assert api.get(URL, {"project": "other"}).json()["panels"] == MINE["panels"]
    assert put({}, "?project=other").json() == DEFAULT | {"version": 2, "saved_by": "admin"}
    assert Action.objects.filter(what="the layout of the charts", project="other").count() == 2
    other.delete()
    assert not Layout.objects.exists()


def test_a_body_is_json_whatever_its_content_type(api):
    assert api.put(URL, '{"x": "iteration"}', "text/plain").json()["x"] == "iteration"
    for body in ("x=iteration", "[" * 100_000, '{"x": ' + "[" * 1000 + "]" * 1000 + "}"):
        refused = api.put(URL, body, "application/x-www-form-urlencoded")
        assert (refused.status_code, "cannot be read as JSON" in refused.text) == (400, True)


def test_a_save_from_an_older_version_is_refused_unless_it_changes_nothing(api, put):
    assert put(MINE | {"version": 0}).json()["version"] == 1
    assert put(MINE | {"version": 0}).json()["version"] == 1
    late = put({"x": "wall_time", "version": 0})
    said = f"admin has saved another layout for {default_project()} in the meantime."
    assert (late.status_code, late.json()["detail"]) == (409, said)
    assert api.get(URL).json()["x"] == "iteration"
    assert put({"x": "wall_time", "version": 1}).json()["version"] == 2


def test_what_was_read_can_be_sent_back(api, put):
    put(MINE)
    assert put(api.get(URL).json() | {"smooth": 0.9}).json()["smooth"] == 0.9


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"x": "steps"}, "not a valid choice"),
        ({"smoth": 1}, "Did you mean smooth?"),
        ({"panels": [{"key": "a", "width": 7}]}, "width: Ensure this value is less"),
        ({"panels": [{"key": "a", "metrics": [""]}]}, "metrics: This field may not be blank"),
        ({"panels": [{"key": "a", "pined": True}]}, "Did you mean pinned?"),
        ({"panels": [{}]}, "key: This field is required"),
        ({"panels": [{"key": "a"}] * 2}, "2 panels have the key a."),
        ({"panels": ["a"]}, "Expected a dictionary"),
        (["a"], "Expected a dictionary"),
    ],
)
def test_a_bad_layout_is_refused_with_its_cause(put, body, said):
    reply = put(body)
    assert (reply.status_code, said in reply.text) == (400, True), reply.text
    assert not Layout.objects.exists()
