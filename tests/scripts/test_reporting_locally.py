"""`rlweb report`, on scripts that write a run as the hooks would, and import no RLlib."""

import json
import os
import signal
import subprocess
import sys
import tomllib

import pytest

from tests.installation import ROOT
from trainer.report.run_folders import run_folders_in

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
    with start(tmp_path, ending) as command:
        assert command.wait() == exit_code
    ended = last_event(tmp_path)
    assert (ended["state"], words in ended["reason"]) == (state, True)


def test_a_schedulers_sigterm_reaches_the_script(tmp_path):
    with start(tmp_path, "print('begun', flush=True); signal.pause()") as command:
        assert command.stdout.readline() == "begun\n"
        command.send_signal(signal.SIGTERM)
        assert command.wait() == 143
    assert last_event(tmp_path)["state"] == "stopped"


@pytest.mark.parametrize("program", [LIGHT, [sys.executable, ROOT / "manage.py"]])
def test_the_script_has_its_arguments_and_its_own_trainer(tmp_path, program):
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer/own.py").write_text("WORD = 'mine'")
    ending = "from trainer.own import WORD; print(WORD, *sys.argv, about['name'])"
    with start(tmp_path, ending, "--name", "a", "--", "--name", "b", program=program) as command:
        assert command.stdout.read() == "mine train.py --name b a\n"


def test_the_light_distribution_has_the_servers_version():
    full, light = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "trainer")
    )
    assert light["version"] == full["version"]
