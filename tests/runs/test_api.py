import pytest
from django.core.management import call_command

from rlweb.runs.models import Run
from tests.builders import spec, stored_run

pytestmark = pytest.mark.usefixtures("two_cpus")


def post(api, route, body=None, content_type="application/json"):
    return api.post(f"/api/v1/{route}", body, content_type=content_type)


def test_a_posted_spec_is_queued_with_its_bundles(api):
    response = post(api, "runs", spec(env_runners={"num_env_runners": 1}, debugging={"seed": 0}))
    assert response.status_code == 201
    run = api.get(f"/api/v1/runs/{response.json()['id']}").json()
    assert (run["name"], run["state"], run["seed"]) == ("PPO on CartPole-v1", "queued", 0)
    assert run["bundles"] == [
        {"role": "main process", "resources": {"CPU": 1}},
        {"role": "env runner 1", "resources": {"CPU": 1}},
    ]


def test_yaml_may_be_posted_under_curls_default_content_type(api):
    text = "algorithm: DQN\nconfig:\n  environment: {env: CartPole-v1}\n  training: {lr: 5e-05}"
    run = post(api, "runs", text, "application/x-www-form-urlencoded").json()
    assert run["spec"]["config"]["training"] == {"lr": 5e-05}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (spec(training={"lr": -1}), "training.lr"),
        (spec(env_runners={"num_env_runners": 9}), "bundles"),
        ("{", "body"),
        ("[]", "spec"),
        ("", "algorithm"),
    ],
)
def test_invalid_input_is_a_400_by_field(api, body, field):
    response = post(api, "runs", body)
    assert (response.status_code, list(response.json()["errors"])) == (400, [field])
    assert not Run.objects.exists()


def test_the_list_is_paged_newest_first_in_a_fixed_number_of_queries(
    api, django_assert_max_num_queries
):
    runs = [stored_run(f"run {number}") for number in range(7)]
    with django_assert_max_num_queries(7):
        page = api.get("/api/v1/runs?limit=5").json()
    rest = api.get(page["next"]).json()
    assert [each["id"] for each in page["results"] + rest["results"]] == [r.pk for r in runs[::-1]]
    assert rest["next"] is None
    assert api.get("/api/v1/runs?cursor=x").status_code == 400


def test_stopping_twice_or_after_the_end_is_harmless(api):
    live, over = stored_run(), stored_run(state="finished")
    assert [post(api, f"runs/{live.pk}/stop").json()["state"] for _ in "12"] == ["stopping"] * 2
    assert post(api, f"runs/{over.pk}/stop").json()["state"] == "finished"


def test_only_a_run_that_has_ended_can_be_deleted(api):
    live, over = stored_run(), stored_run(state="failed")
    assert api.delete(f"/api/v1/runs/{live.pk}").status_code == 409
    assert api.delete(f"/api/v1/runs/{over.pk}").status_code == 204
    assert api.get(f"/api/v1/runs/{over.pk}").status_code == 404


def test_the_schema_is_valid_and_has_the_routes(api, tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yaml")
    paths = api.get("/api/v1/schema?format=json").json()["paths"]
    routes = ["runs", "runs/{id}", "runs/{id}/stop", "runs/{id}/metrics", "runs/{id}/episodes"]
    assert {f"/api/v1/{route}" for route in [*routes, "series"]} <= paths.keys()


def test_the_migrations_match_the_models():
    call_command("makemigrations", check=True, dry_run=True)


def test_stop_takes_its_option_under_any_content_type_and_refuses_a_typo(api):
    route = f"runs/{stored_run().pk}/stop"
    assert list(post(api, route, {"froce": True}).json()["errors"]) == ["froce"]
    assert (
        post(api, route, '{"force": true}', "application/x-www-form-urlencoded").status_code == 200
    )
