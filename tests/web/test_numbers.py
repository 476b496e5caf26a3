"""Each number field takes what the pages print."""

from argparse import ArgumentTypeError

import pytest
from django import forms
from django.http import QueryDict
from hypothesis import given
from hypothesis import strategies as st
from rest_framework import serializers

from rlweb.experiments.editor import Editor
from rlweb.stack.command import whole_number
from rlweb.web import numbers
from rlweb.web.templatetags.figures import count, figure, percent
from trainer.spec import sweeping, yaml_io
from trainer.spec.fields.field_overrides import LAYERS
from trainer.spec.fields.value_types import Number
from trainer.spec.numerals import read_number
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import check

MINUS = "\N{MINUS SIGN}"
WHOLE = {
    "spec": Number(whole=True).clean,
    "REST": numbers.IntegerField().run_validation,
    "admin": numbers.IntegerFormField().clean,
    "command": whole_number(-(2**53), 2**53),
}
REAL = {"spec": Number().clean, "REST": numbers.FloatField().run_validation}
REFUSALS = (ValueError, serializers.ValidationError, forms.ValidationError, ArgumentTypeError)


@given(st.integers(-(2**52), 2**52), st.sampled_from(["-", MINUS]))
def test_a_printed_count_is_read_exactly(value, minus):
    for read in (WHOLE | REAL).values():
        assert read(count(value).replace("-", minus)) == value


@given(st.floats(-1e300, 1e300, allow_subnormal=False), st.sampled_from(["-", MINUS]))
def test_a_printed_figure_is_read_to_its_four_digits(value, minus):
    for read in REAL.values():
        assert read(figure(value).replace("-", minus)) == pytest.approx(value, rel=6e-4, abs=0)


@given(st.integers(0, 100))
def test_a_share_is_read_from_its_percentage(points):
    assert Number(0, 1).clean(percent(points / 100)) == points / 100
    with pytest.raises(ValueError, match="Expected a number"):
        Number(0).clean(percent(points / 100))


@given(st.text("0123456789,.eE+-_ %" + MINUS, max_size=12) | st.text(max_size=8))
def test_any_text_is_read_or_refused_and_a_comma_is_only_read_between_thousands(text):
    for read in (WHOLE | REAL).values():
        try:
            value = read(text)
        except REFUSALS:
            continue
        if "," in text:
            assert f"{abs(int(value)):,}" == text.strip().lstrip("+-" + MINUS).partition(".")[0]


@pytest.mark.parametrize("where", WHOLE)
def test_a_whole_number_may_have_an_exponent_but_no_fraction(where):
    read = WHOLE[where]
    assert [read(text) for text in ("1e4", " 1.5e+07 ", "10,000.0")] == [10**4, 15 * 10**6, 10**4]
    for text in ("1.5", "1e-4", "inf", "nan", "1e999"):
        with pytest.raises(REFUSALS, match="whole number"):
            read(text)


@pytest.mark.parametrize("text", ["1,5", "0,001", "10,00", "1.000,5", "1234,567", "1,5e-3", "2, 3"])
def test_a_comma_that_could_be_a_decimal_one_is_named_as_the_cause(text):
    for read in (*WHOLE.values(), *REAL.values()):
        with pytest.raises(REFUSALS, match="decimals with a point"):
            read(text)


def test_digits_beyond_a_floats_precision_are_kept():
    assert read_number("9,223,372,036,854,775,807") == 2**63 - 1


@given(st.lists(st.integers(1, 4096), min_size=1, max_size=5), st.sampled_from([",", ", "]))
def test_commas_in_a_list_separate_its_items(sizes, comma):
    assert LAYERS.clean(comma.join(map(str, sizes))) == sizes


def errors_of_typing(path, text):
    post = QueryDict("algorithm=PPO&environment.env=CartPole-v1", mutable=True)
    post[path] = text
    data = Editor.from_post(post).to_spec(problems := Problems())
    return problems.errors or check(data).problems.errors


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("rl_module.model_config.fcnet_hiddens", "1,024"),
        ("rl_module.model_config.fcnet_hiddens", "1,500, 256"),
        ("training.lr", "[[0, 0.001], [100,000, 0.0001]]"),
        ("training.lr", "{grid_search: [0,001, 0,01]}"),
        ("training.minibatch_size", "{grid_search: [1,500, 2,500]}"),
    ],
)
def test_a_number_that_a_list_would_split_is_refused_by_name(path, text):
    assert "A comma separates items here" in errors_of_typing(path, text)[path][0]


def test_yaml_takes_a_grouped_number_where_a_comma_separates_nothing():
    text = "algorithm: PPO\nconfig: {environment: {env: CartPole-v1}}\nstop:\n  env_steps: 10,000"
    assert check(yaml_io.read(text)).valid_spec().stop == {"env_steps": 10_000}
    assert yaml_io.read('[[32,256], [1,100], "1,000"]') == [[32, 256], [1, 100], "1,000"]
    with pytest.raises(yaml_io.Unreadable, match="10,000 would be two"):
        yaml_io.read("stop: {env_steps: 10,000}")


def test_a_sweep_knows_its_budget_however_it_is_written():
    sweep = sweeping.read({"seeds": "1e1", "stop": {"env_steps": "10,000"}})
    assert (sweep.budget, sweep.budget_in_all) == (("env_steps", 10_000), 100_000)
