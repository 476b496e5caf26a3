import contextlib
import random

import pytest

from rlweb.experiments import command_lines

AXIS = {"grid_search": [1, 2]}
PIECES = ["a", "-", " ", "'", '"', "\\", "{", "}", "[", "]", ": ", "{grid_search: [1]}", "é", "#"]


@pytest.mark.parametrize(
    ("text", "args"),
    [
        ("--level 3 --name 'a b'", ["--level", "3", "--name", "a b"]),
        ("--level {grid_search: [1, 2]} -v", ["--level", AXIS, "-v"]),
        ("{grid_search: [1, 2]}", [AXIS]),
        ("{grid_search: [[--fast], []]}", {"grid_search": [["--fast"], []]}),
        ("{agents: {grid_search: [1, 2]}}", {"agents": AXIS}),
        ("agents: 2, size: 3", {"agents": 2, "size": 3}),
    ],
)
def test_what_is_typed_is_read_and_written_back(text, args):
    assert command_lines.read(text) == args
    assert command_lines.read(command_lines.write(args)) == args


def test_any_command_line_survives_its_field():
    rng = random.Random(0)
    for _ in range(2000):
        words = ["".join(rng.choices(PIECES, k=rng.randrange(5))) for _ in range(rng.randint(1, 3))]
        words.insert(rng.randrange(4), AXIS)
        assert command_lines.read(command_lines.write(words)) == words


def test_any_text_is_read_or_refused():
    rng = random.Random(0)
    for _ in range(2000):
        with contextlib.suppress(ValueError):
            found = command_lines.read("".join(rng.choices(PIECES, k=rng.randint(1, 8))))
            assert isinstance(found, list | dict)
