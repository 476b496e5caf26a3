"""Each number field takes what the pages print."""

from argparse import ArgumentTypeError

import pytest
from django import forms
from hypothesis import given
from hypothesis import strategies as st
from rest_framework import serializers

from rlweb.stack.command import whole_number
from rlweb.web import numbers
from rlweb.web.templatetags.figures import count, figure, percent
from trainer.spec.kinds import Number
from trainer.spec.numerals import read_number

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
