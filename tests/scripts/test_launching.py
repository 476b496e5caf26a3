"""A script's launch, and the runs that it asks for, with no Ray."""

import pytest
from ray.rllib.algorithms.ppo import PPO, PPOConfig

from rlweb.runs.models import Job, State
from rlweb.scripts.models import Script
from rlweb.scripts.services.algorithms import add_run
from rlweb.web.errors import Conflict
from tests.files import zipped
from trainer.report.calls import AlgorithmRequest
from trainer.sources.describing import describe
from trainer.sources.overrides import with_overrides
from trainer.spec.building.bundles import demand_of_config
from trainer.spec.problems import SpecError

SPEC = {"source": {"script": "train.py", "args": ["--level", "3"]}, "code": {"package": "mine"}}


@pytest.fixture
def launch(api, two_cpus):
    api.post("/api/v1/packages/mine", zipped({"train.py": b""}), content_type="application/zip")
    return lambda **more: api.post("/api/v1/scripts", SPEC | more, content_type="application/json")


@pytest.fixture
def script(launch):
    script = Script.objects.get(pk=launch().json()["id"])
    Job.objects.filter(pk=script.job_id).update(state=State.RUNNING)
    return script


def request_for(runners, token="a"):
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=runners)
    return AlgorithmRequest(
        token=token * 32,
        built=describe(config.training(lr=0.01), PPO).model_dump(),
        demand=demand_of_config(config, PPO).to_data(),
        process="main",
    )


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"source": {"script": "trian.py"}}, "source.script"),
        ({"source": {"script": "../train.py"}}, "source.script"),
        ({"config": {"training": {"rl": 0.1}}}, "training.rl"),
        ({"config": {"training": {"lr": "fast"}}}, "training.lr"),
        ({"stop": {"iterations": 1}}, "stop"),
    ],
)
def test_a_launch_is_refused_at_the_field_that_is_wrong(launch, change, path):
    assert list(launch(**change).json()["errors"]) == [path]


def test_a_run_has_the_values_that_were_built_and_a_repeated_request_makes_no_other(api, script):
    run = add_run(script, request_for(1))
    assert add_run(script, request_for(1)) == run
    assert (run.name, run.algorithm, run.env) == ("train.py --level 3", "PPO", "CartPole-v1")
    found = api.get("/api/v1/runs", {"q": "training.lr=0.01"}).json()["results"]
    assert [row["id"] for row in found] == [run.pk]
    assert api.get(run.get_absolute_url(), follow=True).status_code == 200


def test_what_trains_by_itself_on_two_cpus_fits(script):
    roles = [bundle["role"] for bundle in add_run(script, request_for(2)).job.bundles]
    assert roles == ["env runner 1", "env runner 2"]


def test_a_config_that_can_never_fit_is_refused_with_the_override_that_fits(script):
    with pytest.raises(Conflict, match=r"never fit.*--set env_runners.num_env_runners=1$"):
        add_run(script, request_for(3))
    assert not script.runs


def test_an_override_keeps_the_rest_of_the_model_config():
    config = PPOConfig().rl_module(model_config={"fcnet_hiddens": [8]})
    sections = {"rl_module": {"model_config": {"fcnet_activation": "relu"}}}
    changed = with_overrides(config, PPO, sections).model_config
    assert (changed["fcnet_hiddens"], changed["fcnet_activation"]) == ([8], "relu")


def test_an_override_that_the_algorithm_does_not_read_is_refused():
    with pytest.raises(SpecError, match="twin_q"):
        with_overrides(PPOConfig(), PPO, {"training": {"twin_q": False}})


def test_an_override_that_every_trained_module_overrules_is_refused():
    own = {"a": PPOConfig.overrides(lr=0.1)}
    config = PPOConfig().multi_agent(policies={"a", "b"}, algorithm_config_overrides_per_module=own)
    assert with_overrides(config, PPO, {"training": {"lr": 0.2}}).lr == 0.2
    with pytest.raises(SpecError, match=r"training\.lr.*its own value"):
        with_overrides(config.multi_agent(policies_to_train=["a"]), PPO, {"training": {"lr": 0.2}})


def test_the_old_api_stack_takes_no_override_of_the_module():
    config = PPOConfig().api_stack(False, False)
    with pytest.raises(SpecError, match="old API stack"):
        with_overrides(config, PPO, {"rl_module": {"model_config": {"fcnet_hiddens": [8]}}})
