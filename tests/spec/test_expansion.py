"""A small text cannot grow into a large spec."""

import json
import tracemalloc

import pytest

from rlweb.experiments.editor import Editor
from tests.builders import errors_of, spec
from trainer.conversion.files import convert
from trainer.spec import sweeping, yaml_io
from trainer.spec.problems import Problems, SpecError

LONG = "x" * 150_000
ALIASES = ", ".join(["*a"] * 4000)
BOMBS = {
    "values": f"env_config: {{a: &a {LONG}, b: [{ALIASES}]}}",
    "keys": f"env_config: {{a: &a {LONG}, b: [{', '.join(['{*a : 1}'] * 4000)}]}}",
    "merges": f"env_config: {{a: &a {{k: {LONG}}}, b: [{', '.join(['{<<: *a}'] * 4000)}]}}",
    "wide characters": f"env_config: {{a: &a {'😀' * 50_000}, b: [{', '.join(['*a'] * 6)}]}}",
}


@pytest.mark.parametrize("kind", BOMBS)
def test_aliases_that_expand_to_megabytes_are_refused_before_they_do(kind):
    tracemalloc.start()
    try:
        with pytest.raises(yaml_io.Unreadable, match="aliases expanded, it is larger than 1 MB"):
            yaml_io.read(BOMBS[kind])
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


def test_aliases_within_the_limit_are_expanded():
    assert yaml_io.read(f"[&a {LONG}, *a, *a]") == [LONG] * 3


def test_an_old_config_is_held_to_the_same_limit():
    with pytest.raises(SpecError, match="aliases expanded"):
        convert(BOMBS["values"], "PPO")


@pytest.mark.parametrize("route", ["runs", "plan", "sweeps", "presets", "checks", "convert"])
def test_each_route_names_the_cause(api, route):
    reply = api.post(f"/api/v1/{route}", BOMBS["values"], content_type="application/yaml")
    assert (reply.status_code, "aliases expanded" in reply.text) == (400, True)


def test_text_within_a_spec_takes_no_aliases_which_would_multiply_the_limit():
    data = spec(environment={"env_config": "a: &a x, b: [*a, *a]"})
    assert "only in a whole file" in errors_of(data)["environment.env_config"]


def test_nor_does_a_field_of_the_editor():
    editor, text = Editor.from_spec(spec()), "[&a x, *a]"
    editor.typed |= {
        "environment.env_config": [("a", text)],
        "training.lr": f"{{grid_search: {text}}}",
        "code.wrappers": [("mine.Wrap", f"a: {text}")],
    }
    editor.others["variants"] = text
    editor.to_spec(problems := Problems())
    assert ["whole file" in messages[0] for messages in problems.errors.values()] == [True] * 4


def test_a_long_key_above_many_values_is_refused_since_each_path_would_repeat_it():
    source = json.dumps({"env_config": {LONG: dict.fromkeys(map(str, range(4000)), 0)}})
    with pytest.raises(yaml_io.Unreadable, match="over 1,000 characters"):
        yaml_io.read(source)


def test_a_sweep_cannot_multiply_a_large_spec_without_bound():
    large = spec(environment={"env_config": {"map": {"grid_search": ["small", LONG]}}})
    assert sweeping.read(large | {"seeds": 100}).runs == 200
    with pytest.raises(SpecError, match=r"1,000 runs with a spec of 146 KB each .* 64 MB"):
        sweeping.read(large | {"seeds": 500})
