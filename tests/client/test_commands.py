"""`rlweb list`, `logs`, `stop` and `resume`."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from rlweb.__main__ import CLIENT_COMMANDS
from rlweb.runs.models import Job, Run
from tests.builders import report, start, stored_run, trained_run
from tests.installation import ROOT
from tests.scripts.builders import run_of, running_script, tell
from tests.sweeps.builders import launched
from trainer import command
from trainer.client.commands import COMMANDS
from trainer.report.events import Ended, Log

HOSTILE = "a\x1b]0;title\x07b\x1b[2Jc\x9b1Ad\x08\x7f\N{RIGHT-TO-LEFT OVERRIDE}e\rf"


@pytest.fixture
def cli(rlweb, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rlweb", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            command.main()
        code, (out, err) = ending.value.code, capsys.readouterr()
        is_message = isinstance(code, str)
        return SimpleNamespace(
            code=1 if is_message else code, out=out, err=code if is_message else err
        )

    return run


def test_the_full_command_has_them_and_does_without_django(rlweb):
    trained_run([1])
    assert tuple(COMMANDS) == CLIENT_COMMANDS
    done = subprocess.run(
        [sys.executable, "-Ximporttime", ROOT / "manage.py", "list", "--json"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, len(json.loads(done.stdout))) == (0, 1)
    assert not re.search(r" (django|pandas|pydantic|numpy|ray|torch)\n", done.stderr)


def test_list_shows_the_newest_and_says_that_there_are_more(cli):
    assert (cli("list").err, cli("list", "--json").out) == ("There are no runs yet.\n", "[]\n")
    ids = [trained_run([value]).pk for value in (1, 20, 3000)]
    done = cli("list", "return_mean", ">", 5, "--limit", 1)
    assert [re.split(r"\s\s+", line) for line in done.out.splitlines()] == [
        ["ID", "STATE", "ALGORITHM", "ENV", "ENV STEPS", "SCORE", "NAME"],
        [str(ids[2]), "stopped", "PPO", "CartPole-v1", "100", "return 3,000", "PPO on CartPole-v1"],
    ]
    assert (done.code, "--all lists the rest" in done.err) == (0, True)
    assert [run["id"] for run in json.loads(cli("list", "--all", "--json").out)] == ids[::-1]


def test_no_name_log_or_reason_can_control_the_terminal(cli):
    run = report(stored_run(), Log(text=f"\x1b[36m(runner)\x1b[0m\tok\r\n{HOSTILE}\n"))
    report(run, Ended(state="failed", reason=HOSTILE))
    Run.objects.update(name=HOSTILE + "\nsecond line", env=HOSTILE, origin="imported")
    assert cli("logs", run.pk).out == (
        "(runner)\tok\na\\x1b]0;title\\x07bc\\x9b1Ad\\x08\\x7f\\u202ee\nf\n"
    )
    assert len(cli("list").out.splitlines()) == 2
    for arguments in (["list"], ["logs", run.pk, "-f"], ["stop", run.pk], ["resume", run.pk]):
        for done in (cli(*arguments), cli(*arguments, "--json")):
            assert re.sub(r"[\n\t]", "", done.out + done.err).isprintable(), arguments
    assert HOSTILE in json.loads(cli("logs", run.pk, "--json").out)["text"]


def test_following_a_log_prints_each_line_once_and_exits_as_the_run_ends(cli, between_polls):
    run = report(stored_run(), Log(text="one\ntwo\nthree\n"))
    between_polls(
        lambda: None,
        lambda: report(run, Log(text="four\nfive\nsix\n")),
        lambda: report(run, Log(text="last\n"), Ended(state="failed", reason="It broke.")),
    )
    done = cli("logs", run.pk, "--follow", "--tail", 2)
    assert done.out.split() == ["two", "three", "four", "five", "six", "last"]
    assert (done.code, done.err) == (1, "The run has failed. It broke.")
    assert (cli("logs", run.pk).code, cli("logs", run.pk, "--tail", 1).out) == (0, "last\n")


def test_a_script_and_a_sweep_are_named_by_their_own_ids(cli, admin, rlweb):
    script = tell(running_script(admin), Log(text="hello\n"))
    run = run_of(script)
    assert cli("logs", "--script", script.pk).out == cli("logs", run.pk).out == "hello\n"
    assert [found.id for found in rlweb.script(script.pk).runs] == [run.pk]
    assert cli("stop", "--script", script.pk).out.endswith("is stopping.\n")
    sweep = launched()
    assert cli("stop", "--sweep", sweep.pk).code == 0
    assert {found.state for found in rlweb.sweep(sweep.pk).runs} == {"stopped"}


def test_stop_goes_on_past_a_run_that_it_cannot_stop(cli, between_polls):
    run = trained_run([1], ended=None)
    between_polls(lambda: report(run, Ended(state="stopped")))
    done = cli("stop", 10**6, run.pk, "--wait", "--json")
    assert (done.code, json.loads(done.out)["stopped"]) == (1, [{"id": run.pk, "state": "stopped"}])
    assert [failure["id"] for failure in json.loads(done.out)["failures"]] == [10**6]
    assert vars(cli("stop", run.pk)) == {
        "code": 0,
        "out": f"Run {run.pk}, {run.name}, has stopped.\n",
        "err": "",
    }


def test_resume_takes_new_stop_conditions_and_exits_1_if_the_run_fails(cli, between_polls):
    run = trained_run([1])
    between_polls(lambda: report(start(Run.objects.get()), Ended(state="failed", reason="Oh.")))
    done = cli(
        "resume", run.pk, "--stop", "env_steps=1e4", "--stop", "return=9", "--wait", "--json"
    )
    assert (done.code, json.loads(done.out)) == (1, {"id": run.pk, "state": "failed"})
    assert Job.objects.latest("pk").spec["stop"] == {"env_steps": 10_000, "return": 9}
    assert cli("resume", run.pk, "--until-stopped").out.endswith("is queued.\n")
    assert not Job.objects.latest("pk").spec.get("stop")


def test_bad_input_exits_with_its_cause(cli):
    pk = trained_run([1]).pk
    for arguments, code, cause in [
        (["list", "lr", "<"], 1, "A value must follow"),
        (["list", "--limit", "0"], 2, "above 0"),
        (["logs", "x"], 2, "Expected a whole number"),
        (["logs", pk + 1], 1, "No Run matches"),
        (["stop", "--sweep", "--force", 1], 1, "--force is for runs and scripts"),
        (["resume", pk, "--stop", "5"], 2, "Expected NAME=VALUE"),
        (["resume", pk, "--stop", "env_step=5"], 1, "Did you mean"),
        (["resume", pk, "--checkpoint", 10**6], 1, "no checkpoint with this id"),
    ]:
        done = cli(*arguments)
        assert (done.code, done.out, cause in done.err) == (code, "", True), done
