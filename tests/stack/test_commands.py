import io
import json
import socket
import threading

import pytest
from django.core.management import call_command

from rlweb.datafolder import Wiring
from rlweb.stack import command, plans
from tests.builders import iteration, report, spec, stored_run
from tests.files import write_files
from tests.installation import Installation
from tests.servers import serving
from trainer.spec import yaml_io
from trainer.spec.problems import SpecError


def plan(tmp_path, data, nodes=None):
    (tmp_path / "spec.json").write_text(json.dumps(data))
    (tmp_path / "nodes.json").write_text(json.dumps(nodes or [{"CPU": 2}]))
    out = io.StringIO()
    arguments = [tmp_path / "spec.json", "--json", "--nodes", tmp_path / "nodes.json"]
    call_command("plan", *arguments, stdout=out, stderr=io.StringIO())
    return json.loads(out.getvalue())


def test_plan_does_without_a_server_that_hangs(db, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("rlweb.stack.management.commands.plan.PATIENCE_S", 0.05)
    monkeypatch.setattr(Wiring, "is_noted_in", lambda folder: True)
    asked, has_planned, answered = [], threading.Event(), []

    def hang(path, *_):
        asked.append(path)
        answered.append(has_planned.wait(60))
        return 500, b""

    with serving(hang) as url:
        settings.WIRING = Wiring(url)
        assert plan(tmp_path, spec())["bundles"]
        assert not answered, "The command waited for the server."
        has_planned.set()
    assert asked == ["/api/v1/plan/command"]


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


def test_the_server_plans_as_the_command_would_by_itself(api, tmp_path):
    data = spec("PPO", "code:maze.make", env_runners={"num_env_runners": 2})
    code = command.read_code(write_files(tmp_path, {"maze.py": "def make():\n    pass"}), data)
    answers = []
    for arguments in ((data, [{"CPU": 2}], code), (data, None, code), (data, None, None)):
        question = plans.Question.of(*arguments).model_dump_json()
        reply = api.post("/api/v1/plan/command", question, content_type="application/json")
        answers.append(plans.Answer(**reply.json()))
        assert answers[-1] == plans.answer(*arguments)
    assert answers[0].lines[-1].startswith("The smallest change that fits: ")
    assert answers[2].errors


@pytest.mark.parametrize(
    "body",
    [{}, {"spec": "a: ["}, {"spec": "{}", "nodes": []}, {"spec": "{}", "code": "bm8gemlw"}],
    ids=str,
)
def test_the_server_refuses_a_question_that_it_cannot_read(api, body):
    reply = api.post("/api/v1/plan/command", body, content_type="application/json")
    assert (reply.status_code, list(reply.json())) == (400, ["errors"])


def test_plan_works_by_itself_if_the_noted_server_has_gone(db, settings, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings.WIRING = Wiring(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        settings.DATA_DIR = tmp_path
        settings.WIRING.write(tmp_path)
        assert plan(tmp_path, spec())["fits"]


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
