"""What a check or the random baseline writes does not pass for the run's."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

from tests.builders import tiny
from tests.settings_in_use.observing import in_one_process
from trainer.diagnostics import names, random_baseline
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.outputs import folders, open_files, scratch
from trainer.outputs.undoing import EnvironmentCheck
from trainer.report.calls import Assignment


def append(path, text="played\n"):
    with open(path, "a") as file:  # noqa: PTH123
        file.write(text)


def outputs_in(folder):
    return {entry.path for entry in folders.scan(folder)}


class Writing(gymnasium.Wrapper):
    """Reads its package, and writes in every usual way."""

    def __init__(self, top):
        super().__init__(gymnasium.make("CartPole-v1"))
        assert Path("data/level.txt").read_text() == "###\n"
        Path("made").mkdir(exist_ok=True)
        append("made/notes.csv")
        append("data/level.txt")
        append(top / "world.py")
        (top / "whole-path.txt").write_text("played")
        assert (top / "whole-path.txt").read_text() == "played"
        os.close(os.open("by-descriptor", os.O_CREAT | os.O_WRONLY))
        program = "import sys; open(sys.argv[1], 'w')"
        subprocess.run([sys.executable, "-Sc", program, top / "videos/a.mp4"], check=True)


@pytest.mark.parametrize("copied", [500, 0])
def test_the_baseline_plays_in_a_copy_of_the_folder(unpack, monkeypatch, copied):
    folder = unpack()
    folders.mark(folder)
    monkeypatch.setattr(scratch, "_COPIED_FILES", copied)
    assert random_baseline.play(lambda: Writing(folder))[names.RANDOM_EPISODES] >= 2
    assert outputs_in(folder) == set()


def test_the_baseline_gives_up_before_it_removes_a_real_file(unpack):
    folder = unpack()

    def make_env():
        (folder / "world.py").unlink()
        return gymnasium.make("CartPole-v1")

    assert random_baseline.play(make_env) == {}
    assert (folder / "world.py").exists()


def test_a_checks_records_are_taken_back_and_what_later_copies_need_stays(unpack):
    folder = unpack()
    folders.mark(folder)
    append("imported.log", "before\n")
    check = EnvironmentCheck()
    for path in ("imported.log", "notes.csv", "data/level.txt", "generated.xml"):
        append(path)
    with Path("held.log").open("a") as held:
        assert outputs_in(folder) == set()
        check.undo()
        assert outputs_in(folder) == {"imported.log"}
        held.write("trained\n")
        open_files.flush()
        assert outputs_in(folder) == {"imported.log", "held.log"}
    assert Path("imported.log").read_text() == "before\n"
    assert Path("data/level.txt").read_text() == "###\n"
    assert (Path("notes.csv").exists(), Path("generated.xml").exists()) == (False, True)


def unpacking(top):
    """Makes its levels only if their folder is missing, as code that downloads data does."""
    levels = top / "assets/levels"
    if not levels.exists():
        levels.mkdir(parents=True)
        (levels / "first.csv").write_text("1,2")
    assert (levels / "first.csv").read_text() == "1,2"
    return gymnasium.make("CartPole-v1")


def test_the_baseline_leaves_no_empty_folder_to_mislead_the_run(unpack):
    folder = unpack()
    assert random_baseline.play(lambda: unpacking(folder))[names.RANDOM_EPISODES] >= 2
    assert not (folder / "assets").exists()


def test_data_that_the_first_environment_unpacks_is_there_for_the_others(unpack):
    folder = unpack()
    folders.mark(folder)

    class Unpacking(AlgorithmActor):
        def make_env(self):
            return unpacking(folder)

    actor = Unpacking()
    actor.setup(Assignment(spec=tiny(), seed=0, bundles=[], strategy="PACK", datasets={}))
    with in_one_process():
        actor.build([])
        actor.close()
    unpacking(folder)
    assert outputs_in(folder) == {"assets/levels/first.csv"}
