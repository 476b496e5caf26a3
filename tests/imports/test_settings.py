"""Search, columns, groups and exports use the value that a run trained with."""

import importlib
import json

import pytest
from django.apps import apps

from rlweb.comparing.settings import differing, settings_by_run
from rlweb.runs import indexing
from rlweb.runs.models import Run, SettingValue
from rlweb.runs.selectors import search as conditions
from rlweb.runs.services import actions
from tests.builders import iteration, report, spec, stored_run
from tests.imports.folders import imported, lines, result, write
from trainer.algorithms import ALGORITHMS
from trainer.spec.differences import leaves

pytestmark = pytest.mark.django_db


def found(search):
    runs = Run.objects.all()
    return set(runs.filter(conditions.parse(search, runs)).values_list("name", flat=True))


def dumped(**training):
    """Returns today's PPO config as Tune writes it to params.json."""
    config = ALGORITHMS["PPO"].new_config().environment("CartPole-v1").training(**training)
    return json.dumps(config.to_dict(), default=str)


def bring(tmp_path, name, params, **in_result):
    first = result(1, began=10 * Run.objects.count(), **in_result)
    write(tmp_path / name, result_json=lines(first), **({"params_json": params} if params else {}))
    return Run.objects.get(pk=imported(tmp_path / name)[0].run)


@pytest.fixture
def make(request, tmp_path, api, admin, two_cpus):
    """Gives a function that makes a PPO run with no seed, of the origin that a test asks for."""

    def make_run(name, **training):
        if request.param == "imported":
            return bring(tmp_path, name, dumped(**training))
        if request.param == "launched":
            return actions.launch(admin, spec(training=training, top={"name": name}))[0]
        about = {"token": name * 32, "name": name, "algorithm": "PPO", "config": dumped(**training)}
        reply = api.post("/api/v1/ingest/register", about, content_type="application/json")
        return Run.objects.get(pk=reply.json()["run"])

    return make_run


@pytest.mark.parametrize("make", ["imported", "reported", "launched"], indirect=True)
def test_a_run_of_any_origin_is_found_by_what_it_trains_with(make, client, admin):
    runs = [make("usual"), make("small", train_batch_size_per_learner=1024)]
    for search, names in {
        "train_batch_size = 4000": {"usual"},
        "train_batch_size = 4,000": {"usual"},
        "train_batch_size != 4000": {"small"},
        "train_batch_size = 1024 train_batch_size_per_learner < 2e3": {"small"},
        "train_batch_size_per_learner = 4000": {"usual"},
        "kl_coeff = 0.2 grad_clip = null fcnet_hiddens = [256, 256]": {"usual", "small"},
        "num_sgd_iter = 30 grad_clip = None": {"usual", "small"},
        "seed = 0": set(),
        "seed != 0": {"usual", "small"},
    }.items():
        assert found(search) == names, search
    client.force_login(admin)
    rows = client.get("/?columns=train_batch_size&sort=training.train_batch_size").context["rows"]
    assert [values for _, values in rows] == [["1024"], ["4000"]]
    assert client.get("/compare?group=train_batch_size").context["groups"] == [
        "train_batch_size 4000",
        "train_batch_size 1024",
    ]
    assert set(differing(settings_by_run(runs))) - {"debugging.seed"} == {
        "training.train_batch_size",
        "training.train_batch_size_per_learner",
    }


def test_a_seed_is_the_one_that_was_given_or_drawn(tmp_path, signed_in, admin, two_cpus):
    drawn = actions.launch(admin, spec(top={"name": "drawn"}))[0]
    bring(tmp_path, "PPO_zero", '{"seed": 0}')
    bring(tmp_path, "PPO_null", '{"seed": null}')
    bring(tmp_path, "PPO_unknown", "")
    assert found("seed = 0") == found("debugging.seed = 0") == {"PPO_zero"}
    assert found(f"seed = {drawn.seed}") == found(f"debugging.seed = {drawn.seed}") == {"drawn"}
    assert found("seed = null") == {"PPO_null"}
    rows = signed_in.get("/?columns=seed&sort=-debugging.seed").context["rows"]
    assert [values for _, values in rows] == [[str(drawn.seed)], ["0"], ["null"], [""]]


def test_values_that_follow_from_others_are_found():
    atari = {"observations": {"atari": True}, "config": spec(env="ALE/Pong-v5")["config"]}
    stored_run("atari", top=atari)
    shared = spec(training={"train_batch_size_per_learner": 500}, learners={"num_learners": 2})
    stored_run("shared", top=shared)
    assert found("frame_stack = 4 clip_rewards = true") == {"atari"}
    assert found("train_batch_size = 1000") == {"shared"}


def test_a_number_that_another_overruled_is_found_only_as_a_param(tmp_path):
    bring(tmp_path, "PPO_a", '{"train_batch_size": 4000, "train_batch_size_per_learner": 1024}')
    assert found("train_batch_size = 4000") == set()
    assert found("params.train_batch_size = 4000 train_batch_size = 1024") == {"PPO_a"}


def test_a_number_beside_a_schedule_is_found_only_if_the_schedule_has_it(tmp_path):
    bring(tmp_path, "PPO_a", '{"lr": 0.5, "lr_schedule": [[0, 0.1], [10, 0.01]]}')
    bring(tmp_path, "PPO_b", '{"lr": 0.5, "lr_schedule": [[0, 0.5], [10, 0.01]]}')
    assert (found("lr = 0.5"), found("params.lr = 0.5")) == ({"PPO_b"}, {"PPO_a", "PPO_b"})
    assert found("lr = [[0, 0.1], [10, 0.01]]") == {"PPO_a"}


def test_the_config_in_a_result_has_what_params_json_leaves_out(tmp_path):
    config = {"env": "Maze", "lr": 0.1, "gamma": 0.9, "clip_param": 0.3}
    bring(tmp_path, "PPO_some", '{"env": "Maze", "lr": 0.1}', config=config)
    bring(tmp_path, "PPO_none", "", config=config)
    assert found("env = Maze lr = 0.1 gamma = 0.9") == {"PPO_some", "PPO_none"}


def test_rays_class_names_and_settings_at_their_defaults_are_no_differences(tmp_path):
    today = json.loads(dumped())
    assert today["stats_cls_lookup"]
    earlier = {key: today[key] for key in today.keys() - {"stats_cls_lookup", "kl_target"}}
    earlier["new_class"] = "<class 'ray.rllib.Elsewhere'>"
    runs = [
        bring(tmp_path, f"PPO_{n}", json.dumps(each)) for n, each in enumerate([today, earlier])
    ]
    launched = stored_run(top={"config": {"environment": {"env": "CartPole-v1"}}})
    assert differing(settings_by_run(runs)) == []
    assert differing(settings_by_run([*runs, launched])) == ["debugging.seed"]


def test_secrets_in_a_dump_are_not_kept(tmp_path):
    params = {"logger_config": {"wandb": {"api_key": "hush"}}, "callbacks": "partial(R, 'hush')"}
    bring(tmp_path, "PPO_a", json.dumps(params | {"lr": 0.1}))
    assert found("params.lr = 0.1") == {"PPO_a"}
    assert not SettingValue.objects.filter(text__contains="hush")


def test_each_plain_value_of_a_real_params_json_finds_its_run(samples):
    imported(samples / "results")
    searched, missed = 0, []
    for file in sorted(samples.glob("results/*/params.json")):
        run = Run.objects.filter(name=file.parent.name)
        for key, value in leaves(json.loads(file.read_text())):
            if isinstance(value, list):
                continue
            searched += 1
            for name in (key, f"params.{key}"):
                equal, unequal = (
                    run.filter(conditions.parse(f"{name} {sign} {json.dumps(value)}", run)).exists()
                    for sign in ("=", "!=")
                )
                if not equal or unequal:
                    missed.append((file.parent.name, name))
    assert missed == []
    assert searched == 793


@pytest.mark.parametrize(
    ("search", "names"),
    [
        ("env_steps = 10,000", {"long"}),
        ("env_steps >= 1e4, iteration = 100", {"long"}),
        ("env_steps < 1,000,000.5", {"long", "short"}),
        ("return_mean = \N{MINUS SIGN}1,234.5", {"long"}),
    ],
)
def test_a_search_takes_numbers_as_the_pages_print_them(search, names):
    report(stored_run("long"), iteration(100, return_mean=-1234.5))
    report(stored_run("short"), iteration(1))
    assert found(search) == names


def test_a_decimal_comma_in_a_search_is_named():
    with pytest.raises(ValueError, match="Write decimals with a point"):
        found("lr = 0,001")


def test_runs_that_an_earlier_version_stored_get_their_settings_and_dates(tmp_path):
    full = bring(tmp_path, "PPO_full", dumped())
    bring(tmp_path, "PPO_partial", '{"lr": 0.1}')
    stored_run("small", top=spec(training={"train_batch_size_per_learner": 1024}))
    SettingValue.objects.all().delete()
    for run in Run.objects.all():
        rows = indexing.rows_for(run.spec)
        SettingValue.objects.bulk_create(SettingValue(run=run, **row) for row in rows)
    full.setting_values.create(path="params.stats_cls_lookup.sum", text="<class 'ray.rllib.Sum'>")
    began = full.created_at
    Run.objects.update(created_at="2026-01-01T00:00Z")
    assert found("train_batch_size = 4000") == {"small"}

    migration = "rlweb.imports.migrations.0004_settings_and_dates_of_stored_runs"
    for step in importlib.import_module(migration).Migration.operations:
        step.code(apps, None)
    assert found("train_batch_size = 4000") == {"PPO_full"}
    assert found("train_batch_size = 1024") == {"small"}
    assert "params.stats_cls_lookup.sum" not in settings_by_run([full])[full.pk]
    full = Run.objects.get(pk=full.pk)
    assert (full.created_at, "Import its folder again" in full.imported.notes[-1]) == (began, True)
