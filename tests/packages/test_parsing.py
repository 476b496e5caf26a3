import contextlib
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.packages import definitions, layout, requirements

SOURCE = """
import gymnasium as gym
import os
from ray.rllib.examples.envs.classes.simple_corridor import SimpleCorridor
from ray.rllib.core.rl_module.torch import TorchRLModule as Base
from .other import Elsewhere
try:
    from fast import Grid
except ImportError:
    class Grid(gym.Env): ...

class Maze(gym.Env[int, int]):
    class Inner(gym.Env): ...
class HardMaze(Maze): ...
class Corridor(SimpleCorridor): ...
class Clip(gym.RewardWrapper): ...
class Net(Base): ...
def make_env(config): ...
def scaled(env): ...
def on_episode_end(**_): ...
parallel_env = wrap(make_env)
Alias = Maze
run = os.system
SIZE = 8
if True:
    def plain(): ...
if __name__ == "__main__":
    class Scratch(gym.Env): ...
"""


def test_names_are_those_defined_at_the_top_level_each_with_its_likely_role():
    found = definitions.parse("maze.py", SOURCE.encode())
    assert found.defined == {
        **dict.fromkeys(
            ["Maze", "HardMaze", "Corridor", "make_env", "parallel_env", "Alias"], "env"
        ),
        "Clip": "wrapper",
        "scaled": "wrapper",
        "Net": "module",
        "on_episode_end": "callback",
        "plain": "",
    }
    assert (found.imported["run"], found.imported["Grid"]) == ("os.system", "fast.Grid")


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + SOURCE.encode(),
        SOURCE.replace("\n", "\r\n").encode(),
        f"# coding: latin-1\n# é{SOURCE}".encode("latin-1"),
    ],
    ids=["mark", "crlf", "latin-1"],
)
def test_a_file_as_editors_save_it_gives_the_same_names(saved):
    assert definitions.parse("a.py", saved) == definitions.parse("a.py", SOURCE.encode())


def test_a_syntax_error_is_told_with_its_line():
    found = definitions.parse("a.py", b"x = 1\ndef step(self)\n    pass\n")
    assert found.error == "A syntax error in line 2, expected ':': def step(self)"
    assert definitions.parse("a.py", b"x = " + b"-" * 100_000 + b"1").error


@given(st.lists(st.sampled_from(SOURCE.splitlines()) | st.text(max_size=8), max_size=12))
def test_any_text_gives_an_error_or_names_that_it_holds(lines):
    source = "\n".join(lines)
    found = definitions.parse("a.py", source.encode(errors="replace"))
    assert not found.defined.keys() & found.imported.keys()
    assert all(name in source for name in found.defined if name.isascii())


def test_files_are_named_as_python_will_find_them():
    paths = ["a.py", "a/__init__.py", "a/b.py", "my-notes/c.py", "src/maze/env.py", "x.txt"]
    assert layout.modules_in(paths) == {
        "a": "a/__init__.py",
        "a.b": "a/b.py",
        "src.maze.env": "src/maze/env.py",
        "maze.env": "src/maze/env.py",
    }


def test_a_file_that_would_hide_a_module_which_jobs_need_is_found():
    paths = ["trainer.py", "random.py", "code/a.py", "src/trainer/b.py", "lib/trainer.py"]
    assert layout.shadowing(paths) == ["random.py"]
    assert layout.shadowing_trainer(paths) == ["trainer.py", "src/trainer/"]


def wanted(text, **others):
    files = {"requirements.txt": text if isinstance(text, bytes) else dedent(text).encode()}
    files |= {path: each.encode() for path, each in others.items()}
    return requirements.read(files, files.__getitem__, "digest")


def test_requirements_leave_the_installations_own_versions_alone():
    found = wanted(
        """
        # simulators
        Ray[rllib]==2.9.0
        shapely>=2 ; python_version > "3"  # geometry
        -r more/base.txt
        -e .
        ./wheels/sim-1-py3-none-any.whl
        tqdm==4 \\
            --hash=sha256:0
        """,
        **{
            "more/base.txt": "torch\n-r ../requirements.txt\n--no-index",
            "wheels/sim-1-py3-none-any.whl": "",
        },
    )
    assert found.skipped == ["Ray[rllib]==2.9.0", "torch", "-e ."]
    assert [" ".join(line.split()) for line in found.lines] == [
        'shapely>=2 ; python_version > "3"',
        "--no-index",
        "${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/wheels/sim-1-py3-none-any.whl",
        "# digest",
        "tqdm==4 --hash=sha256:0",
    ]


def test_requirements_as_powershell_saves_them_read_the_same():
    assert wanted("a==1\r\nb\r\n".encode("utf-16")).lines == ["a==1", "b"]


def test_a_line_that_is_no_requirement_is_named():
    with pytest.raises(ValueError, match=r"requirements.txt, line 2: numpy=1.2=py38 is no"):
        wanted("a\nnumpy=1.2=py38")
    with pytest.raises(ValueError, match=r"has no \.\./other.txt"):
        wanted("-r ../other.txt")


@given(
    st.lists(
        st.sampled_from(["ray", "a==1", "-r", "-e", ".", "\\", "#", " ", "\n"])
        | st.text(max_size=3)
    )
)
def test_any_requirements_are_refused_or_leave_ray_out(pieces):
    with contextlib.suppress(ValueError):
        lines = wanted("".join(pieces).encode(errors="replace")).lines
        assert all(line.strip() not in ("", "ray") for line in lines)
