"""Launching, waiting, stopping and resuming, through the client."""

import io
import os
import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

from rlweb.runs.models import Job, Run
from rlweb.sweeps import selectors, services
from rlweb.sweeps.models import Sweep
from tests.builders import iteration, report, sent_file, spec, start, started, trained_run
from tests.installation import ROOT
from tests.sweeps.builders import launched, play, swept
from trainer.client import Error, Failed, Refused
from trainer.report import events
from trainer.spec import yaml_io

pytestmark = pytest.mark.filterwarnings("ignore:training.vf_clip_param")
BUDGET = spec(top={"stop": {"env_steps": 400}})


def test_a_dict_is_launched_with_numpys_numbers(rlweb):
    given = spec(training={"num_epochs": np.int64(3)}, top={"stop": {"iterations": 1}})
    given["config"]["rl_module"] = {"model_config": {"fcnet_hiddens": np.array([8, 8])}}
    run = rlweb.launch(given, {"training.lr": np.float32(0.5), "name": "mine"})
    assert (run.name, run.state, run.is_live) == ("mine", "queued", True)
    assert run.spec["config"]["training"] == {"num_epochs": 3, "lr": 0.5}
    assert "lr" not in given["config"]["training"]
    with pytest.raises(TypeError, match="cannot be sent"):
        rlweb.launch(given, {"environment.env": np.ndarray})


def test_a_file_and_presets_are_launched_with_changes_laid_over_them(rlweb, tmp_path):
    (path := tmp_path / "spec.yaml").write_text(yaml_io.write(BUDGET | {"name": "filed"}))
    assert [rlweb.launch(given).name for given in (path, str(path))] == ["filed"] * 2
    changes = {"config": {"training": {"lr": 0.01}}, "stop": {"iterations": 2}}
    run = rlweb.launch("ppo-cartpole", changes | {"env_runners": {"num_env_runners": 1}})
    config = run.spec["config"]
    assert (config["training"]["lr"], config["training"]["gamma"]) == (0.01, 0.98)
    assert config["env_runners"] == {"num_env_runners": 1, "num_envs_per_env_runner": 32}
    assert run.spec["stop"] == {"iterations": 2}
    run = rlweb.launch(
        "ppo-cartpole", {"stop.return": None, "rl_module.model_config.use_lstm": True}
    )
    assert run.spec["stop"] == {"env_steps": 300_000}
    assert set(run.spec["config"]["rl_module"]["model_config"]) == {"fcnet_hiddens", "use_lstm"}
    rlweb.server.call("POST", "presets", BUDGET | {"name": "kept"})
    assert rlweb.launch("kept").spec["stop"] == {"env_steps": 400}
    with pytest.raises(Error, match=r"no preset ppo-cartpol\. Did you mean ppo-cartpole"):
        rlweb.launch("ppo-cartpol")
    path.write_text("a: [")
    with pytest.raises(Error, match="Line 1"):
        rlweb.launch(path)


def test_a_refusal_has_the_servers_words_and_a_warning_is_pythons(rlweb):
    with pytest.raises(Refused, match=r"training\.lr: Expected") as refusal:
        rlweb.launch(spec(training={"lr": -1}))
    assert list(refusal.value.errors) == ["training.lr"]
    with pytest.raises(Error, match="Use launch_sweep"):
        rlweb.launch(BUDGET, {"seeds": 2})
    assert not Run.objects.exists()
    with pytest.warns(UserWarning, match="training.kl_target"):
        rlweb.launch(spec(training={"use_kl_loss": False, "kl_target": 0.5}))
    sweep = rlweb.launch_sweep(BUDGET, {"seeds": 2, "training.lr": {"grid_search": [0.1, 0.2]}})
    assert repr(sweep).endswith("running, 4 runs>")
    assert {run.state for run in sweep.stop().runs} == {"stopped"}


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_waiting_draws_a_bar_until_the_run_ends(rlweb, between_polls, monkeypatch):
    run = rlweb.launch(BUDGET)
    stored = Run.objects.get()
    between_polls(
        lambda: Run.objects.update(reason="Behind {bar} \x1b]0;x\x07"),
        lambda: report(start(stored), iteration(1, return_mean=12.5)),
        lambda: report(stored, iteration(2), events.Ended(state="finished")),
    )
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert (run.wait() is run, run.state, run.iteration) == (True, "finished", 2)
    drawn = terminal.getvalue().split("\r")
    assert any(" 25%|" in line and "100 env steps, return 12.5" in line for line in drawn)
    assert drawn[-1].startswith("100%|")
    assert "queued: Behind (bar) \\x1b]0;x\\x07" in terminal.getvalue()


def test_the_bar_is_drawn_in_a_terminal_that_gives_no_size(rlweb):
    pk, (ours, theirs) = trained_run([1], ended="finished").pk, os.openpty()
    command = [sys.executable, ROOT / "manage.py", "stop", str(pk), "--wait"]
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:  # noqa: PTH123
        subprocess.run(command, stdout=terminal, stderr=terminal, check=True)
        drawn = b""
        while b"has finished" not in drawn:
            drawn += screen.read(10_000)
    assert b"100%|" in drawn


def test_a_failure_is_raised_with_its_cause_and_a_timeout_leaves_the_run_going(rlweb, capsys):
    run = rlweb.launch(BUDGET)
    with pytest.raises(TimeoutError, match="still queued"):
        run.wait(timeout=0, progress=False)
    assert capsys.readouterr().err == ""
    report(start(Run.objects.get()), events.Ended(state="failed", reason="KeyError: 'fuel'"))
    with pytest.raises(Failed, match=r"The run has failed\. KeyError: 'fuel'"):
        run.wait()
    assert run.wait(check=False).state == "failed"


def test_a_sweeps_progress_counts_each_runs_share(rlweb, between_polls, capsys):
    stored = launched(stop={"env_steps": 400})
    sweep, (first, second) = rlweb.sweep(stored.pk), selectors.runs_in(stored)
    play(first, [], "failed")
    play(second, [1, 2], None)
    assert rlweb.server.call("GET", f"sweeps/{stored.pk}/progress") == {
        "state": "running",
        "runs": {"failed": 1, "running": 1},
        "percent_done": 75,
    }
    between_polls(lambda: report(second, events.Ended(state="finished")), services.advance_all)
    assert sweep.wait().state == "finished"
    assert capsys.readouterr().err.endswith("finished: 1 failed, 1 finished\n")


def test_a_sweep_fails_only_if_all_of_its_runs_do(rlweb):
    swept([([], "failed")], [([], "failed")])
    with pytest.raises(Failed, match="Every run of the sweep has failed"):
        rlweb.sweep(Sweep.objects.get().pk).wait()


def test_a_run_is_stopped_and_resumed_from_a_chosen_checkpoint(rlweb):
    stored = trained_run([3, 2], ended=None)
    run = rlweb.run(stored.pk)
    with pytest.raises(Refused, match="has not ended") as refusal:
        run.resume()
    assert (refusal.value.status, run.stop().state) == (409, "stopping")
    report(stored, events.Ended(state="stopped"))
    first = run.checkpoints()[0]
    assert run.resume({"iterations": 9}, checkpoint=first).state == "queued"
    job = Job.objects.latest("pk")
    assert (job.start_checkpoint_id, job.spec["stop"]) == (first.id, {"iterations": 9})


def doubling_model():
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 2]) for name in "xy"]
    adding = helper.make_node("Add", ["x", "x"], ["y"])
    graph = helper.make_graph([adding], "doubling", ports[:1], ports[1:])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    port = {"dtype": "float32", "shape": ["batch", 2], "path": []}
    description = {"module": "default_policy", "env": "CartPole-v1", "agents": ["default_agent"]}
    description["inputs"] = [port | {"name": "x", "role": "observation"}]
    description["outputs"] = [port | {"name": "y", "role": "action"}]
    return model.SerializeToString(), description


def test_a_policy_is_exported_once_and_a_failed_export_says_why(rlweb, between_polls):
    stored = trained_run([1])
    run, (model, description) = rlweb.run(stored.pk), doubling_model()
    upload, file = sent_file(model, "onnx")
    checked = {"observations": 500, "differing": 0, "largest_difference": 0}
    exported = events.Exported(file=file, description=description, **checked)

    def export(*happened):
        return lambda: report(stored, *happened, job=started(Job.objects.latest("pk")))

    between_polls(
        export(events.Ended(state="failed", reason="Mine cannot be exported.")),
        export(upload, exported, events.Ended(state="finished")),
    )
    with pytest.raises(Failed, match="Mine cannot be exported"):
        run.policy()
    for module in ("", "", "default_policy"):
        policy = run.policy(module)
    assert Job.objects.filter(kind="export").count() == 2
    assert policy([1, 2]).tolist() == [2, 4]
    with pytest.raises(ValueError, match=r"must have the shape \(2,\), and has \(3,\)"):
        policy([1, 2, 3])
    with pytest.raises(Refused, match="Choose one of default_policy"):
        run.policy("other")
