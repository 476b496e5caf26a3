import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.spec.test_reading import DATA
from trainer.spec.fields import field_overrides
from trainer.spec.fields.value_types import Boolean, ListOf, MappingOf, Number, Schedule

KINDS = st.sampled_from([*dict.fromkeys(field_overrides.KINDS.values()), Boolean(), MappingOf()])
TYPED = st.text("0123456789.e-,[](){}: autonre", max_size=14)
LAYERS = ListOf(Number(1, whole=True), "layer sizes")


@given(KINDS, DATA | TYPED)
def test_a_value_is_refused_or_survives_being_shown_and_typed_again(kind, value):
    try:
        cleaned = kind.clean(value)
    except ValueError:
        return
    json.dumps(cleaned, allow_nan=False)
    assert kind.clean(cleaned) == cleaned
    assert kind.clean(kind.show(cleaned)) == cleaned


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_typed_number_keeps_its_value(number):
    assert Number().clean(f" {number!r} ") == number


@given(TYPED)
def test_a_whole_number_is_never_rounded(text):
    with contextlib.suppress(ValueError):
        assert Number(whole=True).clean(text) == float(text)


@pytest.mark.parametrize("typed", ["64, 32", "[64, 32]", "(64,32)", " 64,32, ", [64.0, "32"]])
def test_layer_sizes_may_be_typed_in_any_usual_way(typed):
    assert LAYERS.clean(typed) == [64, 32]


def test_a_typed_whole_number_stays_whole():
    assert repr(Number().clean("450")) == "450"


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        (Number(), "0,001", "decimals with a point"),
        (Number(), "nan", "Expected a number"),
        (Number(), True, "Expected a number"),
        (Number(whole=True), 1.5, "whole number"),
        (Boolean(), "maybe", "true or false"),
        (MappingOf(), "size=8", "A colon and a space"),
        (Schedule(Number(0)), [[0, 1], [9, 2], [5, 3]], "rise from 0"),
        (Schedule(Number(0)), [[1, 1], [9, 2]], "rise from 0"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(kind, value, cause):
    with pytest.raises(ValueError, match=cause):
        kind.clean(value)
