"""`rlweb report`, on scripts that write a run as the hooks would, and import no RLlib."""

import json
import os
import signal
import subprocess
import sys
import tomllib

import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback

from tests.installation import ROOT
from trainer import command
from trainer.report.run_folders import run_folders_in
from trainer.reporter import Reporter, reporter
from trainer.scripts import context
from trainer.sources import workers

LIGHT = [sys.executable, "-P", "-c", "from trainer.command import main; main()"]
BEGINNING = """
import os, pathlib, signal, sys
from rlweb_trainer.report.run_folders import RunWriter
from rlweb_trainer.scripts import context

folder, about = pathlib.Path(context.current().folder), context.current().spec
run = RunWriter(folder, algorithm="PPO", config="{}", **about).folder
"""


def start(folder, ending, *arguments, program=LIGHT):
    (folder / "train.py").write_text(BEGINNING + ending)
    return subprocess.Popen(
        [*program, "report", "train.py", "--offline", "runs", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def last_event(folder):
    (run,) = run_folders_in(folder)
    return json.loads(list(run.lines())[-1])


@pytest.mark.parametrize(
    ("ending", "exit_code", "state", "words"),
    [
        ("run.exit_mark.touch()", 0, "finished", "has ended"),
        ("run.exit_mark.touch(); sys.exit(3)", 3, "failed", "code 3"),
        ("os.kill(os.getpid(), signal.SIGKILL)", 137, "failed", "SIGKILL"),
        ("", 0, "stopped", "process was gone"),
    ],
)
def test_a_run_ends_as_its_script_did(tmp_path, ending, exit_code, state, words):
    with start(tmp_path, ending) as process:
        assert process.wait() == exit_code
    ended = last_event(tmp_path)
    assert (ended["state"], words in ended["reason"]) == (state, True)


def test_a_schedulers_sigterm_reaches_the_script(tmp_path):
    with start(tmp_path, "print('begun', flush=True); signal.pause()") as process:
        assert process.stdout.readline() == "begun\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
    assert last_event(tmp_path)["state"] == "stopped"


@pytest.mark.parametrize("program", [LIGHT, [sys.executable, ROOT / "manage.py"]])
def test_the_script_has_its_arguments_and_its_own_trainer(tmp_path, program):
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer/own.py").write_text("WORD = 'mine'")
    ending = "from trainer.own import WORD; print(WORD, *sys.argv, about['name'])"
    with start(tmp_path, ending, "--name", "a", "--", "--name", "b", program=program) as process:
        assert process.stdout.read() == "mine train.py --name b a\n"


@pytest.mark.parametrize("version", ["2.9.3", "2.42.1"])
def test_a_ray_that_is_too_old_is_refused_before_the_script_runs(monkeypatch, version):
    monkeypatch.setattr("importlib.metadata.version", lambda _: version)
    with pytest.raises(SystemExit, match=f"2.43 or later, and Ray is {version}"):
        command.report({"script": ROOT / "manage.py"}, [], None)


@pytest.mark.parametrize("variable", [context.VARIABLE, workers.VARIABLE])
def test_the_callback_is_idle_where_rlweb_makes_the_runs(monkeypatch, variable):
    from_a_checkpoint = reporter("http://127.0.0.1:1", "token")
    assert isinstance(from_a_checkpoint(), Reporter)
    monkeypatch.setenv(variable, "{}")
    assert type(from_a_checkpoint()) is reporter() is RLlibCallback


def test_the_light_distribution_has_the_servers_version():
    full, light = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "trainer")
    )
    assert light["version"] == full["version"]
