import io
import json

import pytest
from django.core.management import call_command

from tests.builders import iteration, report, spec, stored_run
from tests.installation import Installation
from trainer.spec import yaml_io
from trainer.spec.problems import SpecError


def plan(tmp_path, data, nodes=None):
    (tmp_path / "spec.json").write_text(json.dumps(data))
    (tmp_path / "nodes.json").write_text(json.dumps(nodes or [{"CPU": 2}]))
    out = io.StringIO()
    arguments = [tmp_path / "spec.json", "--json", "--nodes", tmp_path / "nodes.json"]
    call_command("plan", *arguments, stdout=out, stderr=io.StringIO())
    return json.loads(out.getvalue())


@pytest.mark.parametrize("index", range(12))
def test_plan_gives_the_bundles_that_rllib_asks_for(db, samples, tmp_path, index):
    case = json.loads((samples / "bundles.json").read_text())[index]
    planned = plan(tmp_path, {"algorithm": case["algorithm"], "config": case["config"]})
    assert [bundle["resources"] for bundle in planned["bundles"]] == case["bundles"]
    assert planned["strategy"] == case["strategy"]


@pytest.mark.parametrize(
    ("index", "field"),
    [(12, "resources.num_cpus_for_main_process"), (13, "env_runners.num_cpus_per_env_runner")],
)
def test_an_empty_bundle_is_an_error_at_the_field_that_causes_it(
    db, samples, tmp_path, index, field
):
    case = json.loads((samples / "bundles.json").read_text())[index]
    with pytest.raises(SpecError) as refusal:
        plan(tmp_path, {"algorithm": case["algorithm"], "config": case["config"]})
    assert list(refusal.value.errors) == [field]


def test_convert_writes_a_spec_that_plan_takes(db, tmp_path):
    (tmp_path / "old.yaml").write_text("num_workers: 1\nhorizon: 9")
    out, said = io.StringIO(), io.StringIO()
    options = ["--algorithm", "ppo", "--env", "CartPole-v1"]
    call_command("convert", tmp_path / "old.yaml", *options, stdout=out, stderr=said)
    assert len(plan(tmp_path, yaml_io.read(out.getvalue()))["bundles"]) == 2
    assert said.getvalue().startswith("horizon: Left out.")


def test_plan_places_on_the_nodes_that_it_is_given(db, tmp_path):
    data = spec(learners={"num_learners": 1, "num_gpus_per_learner": 1})
    assert plan(tmp_path, data)["reasons"] == ["GPU: needs 1, has 0"]
    assert plan(tmp_path, data, [{"CPU": 1}, {"GPU": 1}])["fits"]


def test_export_writes_every_row(db):
    run, out = report(stored_run(), iteration(1), iteration(2, return_mean=3)), io.StringIO()
    call_command("export", run.pk, stdout=out)
    header = "iteration,env_steps,wall_time,return_mean"
    assert out.getvalue().splitlines() == [header, "1,100,1.0,", "2,200,2.0,3.0"]


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """A data folder with no server."""
    return Installation(tmp_path_factory.mktemp("idle"))


def test_a_command_prepares_a_new_data_folder_for_its_owner_alone(idle):
    assert idle.command("token").stdout.startswith("rlweb_")
    assert idle.data.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("arguments", "typed", "message"),
    [
        (["plan", "missing.yaml"], "", "Cannot read missing.yaml: No such file"),
        (["plan", "-"], "a: [", "Line 1"),
        (["plan", "-"], json.dumps(spec(training={"lr": -1})), "training.lr: Expected"),
        (["convert", "-"], "num_workers: 2", "Give --algorithm"),
        (["dataset", "demos", "missing"], "", "There is nothing at"),
        (["export", "7"], "", "There is no run 7"),
        (["train", "-"], "{}", "Start it with `rlweb up`"),
        (["up", "--port", "x"], "", "Expected a whole number"),
    ],
)
def test_bad_input_exits_with_its_cause_and_no_traceback(idle, arguments, typed, message):
    done = idle.command(*arguments, input=typed)
    assert (done.returncode > 0, done.stdout) == (True, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
