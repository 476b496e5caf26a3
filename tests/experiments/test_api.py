import pytest

from tests.builders import spec

pytestmark = pytest.mark.usefixtures("two_cpus")


def post(api, route, body):
    return api.post(f"/api/v1/{route}", body, content_type="application/json")


def test_plan_answers_with_the_fix_and_launches_nothing(api):
    plan = post(api, "plan", spec(env_runners={"num_env_runners": 5})).json()
    assert (plan["verdict"], plan["fix"]) == ("never", {"env_runners.num_env_runners": 1})
    assert list(post(api, "plan", spec(training={"lr": -1})).json()["errors"]) == ["training.lr"]
    assert api.get("/api/v1/cluster").json()["queue"] == []


def test_convert_gives_specs_and_notes_or_asks(api):
    found = post(api, "convert?algorithm=PPO", "num_workers: 1").json()
    assert found["specs"] == [
        {"algorithm": "PPO", "config": {"env_runners": {"num_env_runners": 1}}}
    ]
    assert [(note["key"], note["level"]) for note in found["notes"]] == [("env", "asked")]
    assert list(post(api, "convert", "num_workers: 1").json()["errors"]) == ["algorithm"]
    assert list(post(api, "convert", "").json()["errors"]) == ["file"]


def test_presets_are_saved_listed_and_deleted(api):
    saved = post(api, "presets", spec(top={"name": "mine"})).json()
    assert api.get("/api/v1/presets").json()["results"] == [saved]
    assert post(api, "presets", spec(top={"name": "mine"})).status_code == 400
    assert api.delete(f"/api/v1/presets/{saved['id']}").status_code == 204
