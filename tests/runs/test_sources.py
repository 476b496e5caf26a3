"""Runs whose config comes from a function or a script, from the plan to the first job."""

import sys

import pytest
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec

from rlweb.accounts.models import Membership, User
from rlweb.datasets.models import DataSet
from rlweb.experiments.editor import Editor
from rlweb.runs.models import Job, Run
from rlweb.runs.selectors import planning
from rlweb.scheduler.reconciler import reconcile
from tests.builders import default_project
from tests.source_runs import FUNCTION, SCRIPT, bring, config, described, end_reading, own_config
from trainer.report import events
from trainer.sources.overrides import with_overrides
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.building.bundles import demand_of_config


@pytest.fixture
def post(api, ray):
    bring()
    return lambda route, data: api.post(f"/api/v1/{route}", data, content_type="application/json")


@pytest.fixture
def read(post):
    def read(built=None, changes=None):
        assert post("checks", FUNCTION).status_code == 201
        end_reading(built, changes=changes)

    return read


def over(**sections):
    return FUNCTION | {"config": sections}


def test_a_plan_says_what_it_cannot_know_and_starts_no_job(post):
    plan = post("plan", over(training={"lr": 0.004})).json()
    assert (plan["verdict"], plan["fits"], plan["bundles"]) == ("unknown", None, [])
    assert "not been read" in plan["warnings"]["source"][0]
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"mapping": [{"agents": "*", "module": "a"}]}, "mapping"),
        ({"modules": {"a": {"kind": "random"}}}, "modules"),
        ({"self_play": {"module": "a"}}, "self_play"),
        ({"observations": {"normalize": True}}, "observations"),
        ({"learner_queue": {"size": 2}}, "learner_queue"),
        ({"code": {"package": "mine", "callbacks": "main.build"}}, "code.callbacks"),
        ({"code": None}, "code.package"),
        ({"source": "main.build"}, "source"),
        ({"source": {"function": "main.bild"}}, "source.function"),
        ({"source": {"function": "os.system"}}, "source.function"),
        ({"source": {"function": "main.build", "script": "train.py"}}, "source"),
        ({"source": {"function": "main.build", "args": ["2"]}}, "source.args"),
        ({"source": {"script": "train.py", "args": {"level": 3}}}, "source.args"),
        ({"source": {"script": "train.py", "args": ["--on", True]}}, "source.args"),
        ({"source": {"script": "train.py", "folder": "nowhere"}}, "source.folder"),
        ({"algorithm": "PP0"}, "algorithm"),
        ({"config": {"training": {"rl": 1}}}, "training.rl"),
        ({"config": {"training": {"twin_q": "maybe"}}}, "training.twin_q"),
        ({"config": {"environment": {"env": "code:main.build"}}}, "environment.env"),
        ({"config": {"multi_agent": {"policies": ["a"]}}}, "multi_agent.policies"),
    ],
)
def test_what_cannot_apply_is_refused_by_name_before_any_reading(post, change, path):
    assert list(post("runs", FUNCTION | change).json()["errors"]) == [path]
    assert not Job.objects.exists()


def test_a_run_waits_for_its_reading_and_then_starts_with_what_was_built(post, api, ray):
    data = over(training={"gamma": 0.9}, env_runners={"num_env_runners": 1})
    run = Run.objects.get(pk=post("runs", data).json()["id"])
    reconcile(ray)
    run.refresh_from_db()
    assert (run.state, run.reason) == ("queued", "Its config is being read.")
    assert "config" not in Job.objects.get(kind="read", state="starting").spec
    end_reading(config(runners=5).debugging(seed=7))
    reconcile(ray)
    run = Run.objects.get()
    assert (run.state, run.algorithm, run.env, run.seed) == ("starting", "PPO", "corridor", 7)
    assert [bundle["role"] for bundle in run.job.bundles] == ["main process", "env runner 1"]
    assert run.job.parsed_spec.get("training.lr") == 0.01
    found = api.get("/api/v1/runs", {"q": "training.lr=0.01 training.gamma=0.9"}).json()
    assert [row["id"] for row in found["results"]] == [run.pk]


@pytest.mark.parametrize(
    ("data", "built", "said"),
    [
        (over(training={"twin_q": False}), config(), "training.twin_q: PPO has no such setting"),
        (FUNCTION, config(runners=4), "needs 5, has 2.*Set num_env_runners to 1"),
        (FUNCTION | {"algorithm": "DQN"}, config(), "builds PPO, not DQN"),
    ],
)
def test_a_run_that_cannot_start_once_read_fails_with_the_refusal(post, ray, data, built, said):
    post("runs", data)
    end_reading(built)
    reconcile(ray)
    assert Run.objects.filter(state="failed", reason__regex=said).exists()
    assert post("runs", data).status_code == 400


def test_a_run_fails_with_its_readings_error_and_is_read_again_when_resumed(post, ray):
    pk = post("runs", SCRIPT).json()["id"]
    failure = events.Ended(state="failed", reason="No such level.", own_traceback="line 3")
    end_reading(ending=[events.Log(text="usage: train.py\n"), failure])
    reconcile(ray)
    job = Run.objects.get().job
    assert (job.state, job.own_traceback) == ("failed", "line 3")
    assert job.reason == "Its config could not be read. No such level."
    assert job.log_chunks.get().text == "usage: train.py\n"
    assert post(f"runs/{pk}/resume", {"stop": {"iterations": 2}}).status_code == 200
    end_reading()
    reconcile(ray)
    assert Run.objects.get().state == "starting"


def test_a_reading_that_reports_nonsense_fails_the_run(post, ray):
    post("runs", SCRIPT)
    end_reading(changes={"demand": {}})
    reconcile(ray)
    assert "reported no config" in Run.objects.get(state="failed").reason


def test_a_reading_is_stopped_with_the_last_run_that_waits_for_it(post, ray):
    first, second = (post("runs", SCRIPT).json()["id"] for _ in range(2))
    for pk, state in ((first, "starting"), (second, "stopping")):
        post(f"runs/{pk}/stop", {})
        reconcile(ray)
        assert Job.objects.get(kind="read").state == state


def test_every_page_of_a_run_that_is_unread_opens(post, signed_in):
    pk, other = (post("runs", over(training={"lr": 0.1})).json()["id"] for _ in range(2))
    pages = [f"/runs/{pk}{tab}" for tab in ("", "/resume", "/episodes", "/replays", "/status")]
    pages += ["/", f"/diff?a=run-{pk}&b=run-{other}", f"/runs/new/edit?run={pk}"]
    pages += [f"/compare?run={pk}&run={other}", f"/api/v1/runs/{pk}/spec", "/cluster"]
    assert {page: signed_in.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)


@pytest.mark.parametrize("new", [config, APPOConfig, DQNConfig, own_config])
@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"env_runners": {"num_env_runners": 3, "num_cpus_per_env_runner": 2}},
        {"learners": {"num_learners": 2, "num_gpus_per_learner": 1}},
        {"evaluation": {"evaluation_interval": 1, "evaluation_num_env_runners": 2}},
    ],
)
def test_the_bundles_are_rllibs_for_the_config_with_its_overrides(post, read, new, sections):
    built = new().environment("corridor")
    built.evaluation(evaluation_config=AlgorithmConfig.overrides(num_cpus_per_env_runner=3))
    read(built)
    expected = demand_of_config(with_overrides(built, built.algo_class, sections), built.algo_class)
    assert planning.plan(over(**sections)).checked.demand == expected


def test_what_ray_data_needs_follows_the_overrides(post, read):
    built = BCConfig().environment("corridor").evaluation(evaluation_interval=1)
    read(built.offline_data(input_="recordings", dataset_num_iters_per_learner=1))
    plan = post("plan", over(learners={"num_learners": 3})).json()
    assert [len(plan["bundles"]), len(plan["outside"])] == [4, 4]


def test_an_algorithm_with_bundles_of_its_own_keeps_them_and_takes_no_change_to_them(post, read):
    demand = described(config())["demand"]
    demand["bundles"].append({"role": "actor 1", "resources": {"CPU": 1.0}})
    read(changes={"demand": demand})
    assert post("plan", over(training={"lr": 0.1})).json()["bundles"] == demand["bundles"]
    refused = post("plan", over(env_runners={"num_env_runners": 1})).json()
    assert "computes its own bundles" in refused["errors"]["config"][0]


def test_what_the_code_builds_is_not_held_to_the_rules_for_a_spec(post, read, signed_in):
    built = (
        DQNConfig()
        .environment("registered-by-the-script")
        .callbacks(type("C", (RLlibCallback,), {}))
    )
    built.multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda agent, *_, **__: agent)
    built.training(replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer"})
    built.rl_module(rl_module_spec=RLModuleSpec(module_class=RLModule))
    read(built)
    data = over(multi_agent={"policies_to_train": ["a"]}, rl_module={"model_config": {"depth": 2}})
    plan = post("plan", data | {"stop": {"metric": {"name": "mine", "at_least": 1}}}).json()
    assert (plan["verdict"], list(plan["warnings"])) == ("now", ["stop.metric.name"])
    pk = post("runs", data).json()["id"]
    for page in (f"/runs/{pk}/config", f"/runs/new/edit?run={pk}"):
        assert "RLModule" in signed_in.get(page).text


@pytest.mark.parametrize(
    ("sections", "path"),
    [
        ({"training": {"minibatch_size": 10**6}}, "training.minibatch_size"),
        ({"evaluation": {"evaluation_duration": 3}}, "evaluation.evaluation_duration"),
        ({"environment": {"render_env": True}}, "environment.render_env"),
        ({"multi_agent": {"policies_to_train": ["b"]}}, "multi_agent.policies_to_train"),
        ({"rl_module": {"model_config": {"depth": 2}}}, "rl_module.model_config.depth"),
    ],
)
def test_an_override_that_would_not_work_is_refused(post, read, sections, path):
    read()
    assert list(post("plan", over(**sections)).json()["errors"]) == [path]


def test_a_value_that_the_source_leaves_to_tune_must_be_given(post, read):
    built = described(config())["built"] | {"search_spaces": ["environment.env_config.doors"]}
    read(changes={"built": built})
    assert list(post("plan", FUNCTION).json()["errors"]) == ["environment.env_config"]
    assert post("plan", over(environment={"env_config": {"doors": 1}})).json()["fits"]


def test_the_server_imports_nothing_that_a_built_config_names(post, read, tmp_path, monkeypatch):
    (tmp_path / "named_by_source.py").write_text("class Named: pass")
    monkeypatch.syspath_prepend(tmp_path)
    found = described(config())["built"]
    evaluation = {"callbacks_class": "named_by_source.Named", "env": "named_by_source:Env-v0"}
    found["values"] |= {
        "environment.env": "named_by_source:Env-v0",
        "evaluation.evaluation_config": evaluation,
        "evaluation.evaluation_interval": 1,
    }
    read(changes={"built": found})
    assert post("runs", over(env_runners={"num_env_runners": 1})).status_code == 201
    assert "named_by_source" not in sys.modules


@pytest.mark.parametrize("route", ["runs", "checks", "sweeps"])
def test_only_those_who_may_bring_code_choose_a_new_command_line(post, admin, route):
    User.objects.filter(pk=admin.pk).update(is_superuser=False)
    Membership.objects.update_or_create({"role": "member"}, user=admin, project=default_project())
    more = {"seeds": 2} if route == "sweeps" else {}
    assert post(route, FUNCTION | more).status_code == 201
    assert "may not bring code" in post(route, SCRIPT | more).json()["detail"]


def test_a_reading_holds_only_for_its_arguments(post, read):
    read()
    other = FUNCTION | {"source": {"function": "main.build", "args": {"agents": 3}}}
    assert [post("plan", data).json()["verdict"] for data in (FUNCTION, other)] == [
        "now",
        "unknown",
    ]


@pytest.mark.parametrize(
    ("source", "name", "expected"),
    [
        (
            {"script": "train.py", "args": ["--level", {"grid_search": [1, 2]}]},
            "--level 1",
            [["--level", "1"], ["--level", "2"]],
        ),
        (
            {"function": "main.build", "args": {"agents": {"grid_search": [1, 2]}}},
            "agents 1",
            [{"agents": 1}, {"agents": 2}],
        ),
    ],
)
def test_a_sweep_over_an_argument_reads_each_value_once(post, api, ray, source, name, expected):
    sweep = post("sweeps", SCRIPT | {"source": source, "seeds": 2}).json()
    readings = Job.objects.filter(kind="read").order_by("pk")
    assert [job.spec["source"]["args"] for job in readings] == expected
    for lr in (0.1, 0.2):
        end_reading(config(lr=lr))
    reconcile(ray)
    runs = Run.objects.order_by("pk")
    assert [run.parsed_spec.get("training.lr") for run in runs] == [0.1, 0.1, 0.2, 0.2]
    assert name in runs[0].name
    assert runs[0].seed != runs[1].seed
    assert api.get(f"/api/v1/sweeps/{sweep['id']}").status_code == 200


def test_a_sweep_over_a_setting_of_a_source_that_is_read_queues_no_reading(post, read):
    read()
    post("sweeps", over(training={"gamma": {"grid_search": [0.9, 0.99]}}))
    values = [
        (job.parsed_spec.get("training.gamma"), job.parsed_spec.get("training.lr"))
        for job in Job.objects.filter(kind="train").order_by("pk")
    ]
    assert values == [(0.9, 0.01), (0.99, 0.01)]
    assert Job.objects.filter(kind="read").count() == 1


def test_a_data_sets_name_is_not_taken_for_a_path_over_a_source(post, read):
    built = BCConfig().environment("corridor").evaluation(evaluation_interval=1)
    read(built.offline_data(input_="recordings", dataset_num_iters_per_learner=1))
    DataSet.objects.create(name="demos", path="/data/demos.parquet", columns={})
    errors = post("plan", over(offline_data={"input_": "demos"})).json()["errors"]
    assert "cannot name the data set demos" in errors["offline_data.input_"][0]


def test_the_editor_shows_no_default_for_a_network_that_the_code_builds():
    def placeholder_for(built):
        editor = Editor.from_spec(SCRIPT, "PPO")
        editor.built = BuiltConfig(**described(built)["built"])
        (form,) = (form for form in editor.forms if form.prefix == "rl_module")
        return form.settings["model_config.fcnet_hiddens"].shown_default

    assert "256" in placeholder_for(config())
    assert placeholder_for(config().rl_module(model_config={"fcnet_hiddens": [8]})) == "[8]"
    own = config().rl_module(rl_module_spec=RLModuleSpec(module_class=RLModule))
    assert placeholder_for(own) == "as your code builds it"
