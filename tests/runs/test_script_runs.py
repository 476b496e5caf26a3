"""Cloning, resuming, forking and evaluating the runs that a script made."""

import pytest
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback

from rlweb.runs.models import Job, Run
from rlweb.runs.services import lifecycle
from rlweb.scheduler.reconciler import reconcile
from rlweb.scripts.services import actions as scripts
from tests.scripts.trials import Tune, ended, queued
from tests.source_runs import SCRIPT, bring, config, end_reading, own_config, script_runs
from trainer.spec import yaml_io
from trainer.spec.building.bundles import Bundle, Demand
from trainer.spec.differences import differences


class Mine(RLlibCallback):
    pass


@pytest.fixture
def post(api, ray):
    bring()
    return lambda route, data: api.post(f"/api/v1/{route}", data, content_type="application/json")


def downloaded(api, run):
    return yaml_io.read(api.get(f"/api/v1/runs/{run.pk}/spec").content)


def test_a_scripts_first_algorithm_stands_for_a_reading_unless_it_had_overrides(post):
    script_runs(config(lr=0.5), config={"training": {"lr": 0.5}})
    assert post("plan", SCRIPT).json()["verdict"] == "unknown"
    script_runs(config(), config(runners=1))
    assert len(post("plan", SCRIPT).json()["bundles"]) == 1


@pytest.mark.parametrize("more", [{}, {"config": {"training": {"gamma": 0.99}}}])
def test_the_spec_of_a_second_algorithm_trains_what_that_one_trained(post, api, ray, more):
    second = config(runners=1, lr=5e-05, num_epochs=3).environment(env_config={"size": 9})
    _, run = script_runs(config(), second, **more)
    data = downloaded(api, run)
    assert data["config"]["environment"] == {"env_config": {"size": 9}}
    clone = post("runs", data).json()
    if more:
        end_reading()
        reconcile(ray)
    clone = Run.objects.get(pk=clone["id"])
    assert differences(clone.parsed_spec, run.parsed_spec) == []
    assert downloaded(api, clone) == data


@pytest.mark.parametrize(
    ("second", "named"),
    [
        (config().callbacks(Mine), "callbacks.callbacks_class"),
        (DQNConfig().environment("corridor"), "its class, DQN"),
        (PPOConfig().environment("corridor"), "environment.env_config"),
    ],
)
def test_a_second_algorithm_with_other_code_cannot_be_cloned(post, signed_in, second, named):
    _, run = script_runs(config(), second)
    start = run.job.checkpoints.get()
    pages = [f"/api/v1/runs/{run.pk}/spec", f"/runs/new/edit?run={run.pk}"]
    replies = [signed_in.get(page) for page in (*pages, f"/runs/new/edit?fork={start.pk}")]
    for reply in (*replies, post(f"runs/{run.pk}/fork", {})):
        assert (reply.status_code, named in reply.text) == (409, True)


def test_the_editor_opens_on_an_algorithm_of_the_users_own(post, signed_in):
    (run,) = script_runs(own_config().training(lr=0.125))
    page = signed_in.get(f"/runs/new/edit?run={run.pk}")
    assert 'placeholder="0.125"' in page.text
    assert page.context["problems"] == []
    assert post("runs", run.spec | {"config": {"training": {"lr": 0.5}}}).status_code == 201


def test_no_script_is_written_for_a_source(post, api):
    (run,) = script_runs(config())
    assert "is the script" in api.get(f"/api/v1/runs/{run.pk}/spec?format=py").text


def test_a_diff_has_the_values_and_the_code_that_were_built(post, signed_in):
    one, other = script_runs(config(), config(lr=0.25).callbacks(Mine))
    page = signed_in.get(f"/diff?a=run-{one.pk}&b=run-{other.pk}")
    found = {difference.path for difference in page.context["differences"]}
    assert found == {"training.lr", "callbacks.callbacks_class"}


@pytest.mark.parametrize("new", [config, own_config])
def test_a_resumed_run_has_its_own_job_with_a_main_bundle_and_the_users_stop(post, ray, new):
    (run,) = script_runs(new().env_runners(num_env_runners=1))
    assert "loop will not run" in post(f"runs/{run.pk}/resume", {}).json()["errors"]["stop"][0]
    assert post(f"runs/{run.pk}/resume", {"stop": {"iterations": 5}}).status_code == 200
    reconcile(ray)
    job = Run.objects.get().job
    assert (job.parent, job.state, job.start_iteration) == (None, "starting", 1)
    assert (job.spec["stop"], job.built) == ({"iterations": 5}, run.built)
    assert [bundle["role"] for bundle in job.bundles] == ["main process", "env runner 1"]
    assert len(ray.submitted) == 1


def test_a_tune_trial_is_cloned_and_resumed_as_it_trained(post, api, admin):
    script = scripts.launch(admin, SCRIPT)
    lifecycle.move(script.job, ["queued"], "running")
    tune = Tune(script)
    one_cpu = Demand((Bundle("main process", {"CPU": 1.0}),)).to_data()
    for key, lr in (("a", 0.1), ("b", 0.2)):
        tune.send(queued(key, config(runners=1, lr=lr), {"lr": lr}, demand=one_cpu))
        tune.train(key, 1.0)
        tune.send(ended(key))
    assert post("plan", SCRIPT).json()["verdict"] == "unknown"
    overrides = [downloaded(api, tune.run(key))["config"] for key in "ab"]
    assert overrides == [{"training": {"lr": 0.1}}, {"training": {"lr": 0.2}}]
    assert post(f"runs/{tune.run('b').pk}/resume", {"stop": {}}).status_code == 200
    assert [bundle["role"] for bundle in tune.run("b").job.bundles][1:] == ["env runner 1"]


def test_a_resume_that_fitted_only_within_its_script_is_refused_with_the_change(post):
    (run,) = script_runs(config(runners=2))
    errors = post(f"runs/{run.pk}/resume", {"stop": {}}).json()["errors"]
    assert "Set num_env_runners to 1" in " ".join(errors["bundles"])
    fork = post(f"runs/{run.pk}/fork", {"config": {"env_runners": {"num_env_runners": 1}}})
    assert fork.status_code == 201


@pytest.mark.parametrize("more", [{}, {"config": {"training": {"gamma": 0.99}}}])
def test_a_fork_may_change_a_setting_and_not_the_layers(post, ray, more):
    (run,) = script_runs(config(), **more)
    wider = {"rl_module": {"model_config": {"fcnet_hiddens": [8]}}}
    said = post(f"runs/{run.pk}/fork", {"config": wider}).text
    pk = post(f"runs/{run.pk}/fork", {"config": {"training": {"lr": 0.5}}}).json()["id"]
    if more:
        end_reading()
        reconcile(ray)
        said = Run.objects.get(state="failed").reason
    assert "changes the network's layers" in said
    job = Run.objects.get(pk=pk).job
    assert (job.start_iteration, job.parsed_spec.get("training.lr")) == (1, 0.5)
    assert job.bundles


@pytest.mark.parametrize("route", ["evaluations", "recordings", "exports", "servers"])
def test_a_job_on_a_checkpoint_is_apart_from_the_script_and_knows_the_config(post, ray, route):
    (run,) = script_runs(config(runners=1))
    assert post(f"checkpoints/{run.job.checkpoints.get().pk}/{route}", {}).status_code == 201
    reconcile(ray)
    job = Job.objects.latest("pk")
    assert (job.parent, job.state, job.built, job.bundles) == (None, "starting", run.built, [])


def test_the_pages_say_first_that_the_scripts_loop_will_not_run(post, signed_in):
    (run,) = script_runs(config())
    start = run.job.checkpoints.get()
    for page in (
        f"/runs/{run.pk}/resume",
        start.get_absolute_url(),
        f"/runs/new/edit?fork={start.pk}",
    ):
        assert "own loop will not run" in signed_in.get(page).text
