import codecs
import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainer.spec import yaml_io

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
NUMBER_LIKE = st.sampled_from(
    ["5e-05", "1_000", "010", "1:30", "no", "~", ".5", "2024-01-01", "<<"]
)
DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT
    | NUMBER_LIKE,
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(TEXT | NUMBER_LIKE, inner, max_size=4)
    ),
    max_leaves=12,
)


@given(DATA)
def test_what_is_written_reads_back(data):
    for text in (yaml_io.write(data), f"[{yaml_io.write_inline(data)}]", json.dumps(data)):
        found = yaml_io.read(text)
        assert found in (data, [data])


@given(st.binary(max_size=60) | st.text("{}[]:,-&*!|>#'\"\n ab1e.<", max_size=40))
def test_any_input_gives_plain_data_or_a_message(source):
    with contextlib.suppress(yaml_io.Unreadable):
        data = yaml_io.read(source)
        assert json.loads(json.dumps(data, allow_nan=False)) == data


@pytest.mark.parametrize(
    ("text", "value"),
    [("5e-05", 5e-05), ("1E6", 1e6), ("1_000", 1000), ("010", "010"), ("1:30", "1:30")],
)
def test_numbers_are_read_as_people_mean_them(text, value):
    assert yaml_io.read(f"x: {text}") == {"x": value}


@pytest.mark.parametrize(
    "source",
    [
        "name: café\r\nlr: 0.5\r\n".encode(),
        codecs.BOM_UTF8 + "name: café\nlr: 0.5".encode(),
        "name: café\nlr: 0.5".encode("utf-16"),
        '{\n\t"name": "café",\n\t"lr": 5e-1\n}'.encode("utf-8-sig"),
        "name: café\nlr: 0.5\nname: 'café'".encode(),
        "---\n# a comment\nname: café   \n\nlr: .5\n...\n".encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(source):
    assert yaml_io.read(source) == {"name": "café", "lr": 0.5}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 40))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("lr: 1\nlr: 2", "Line 2: lr is given twice"),
        ('{"lr": 1, "lr": 2}', "lr is given twice"),
        ("a:\n\tb: 1", "Line 2.*not tabs"),
        ("a:\xa01\nb: 2", "no-break spaces"),
        ("```yaml\na: 1\n```", "Leave out the ```"),
        ("name: café".encode("latin-1"), "not UTF-8"),
        ("x: !!python/name:os.system", "Line 1"),
        ('{"lr": NaN}', "not a finite number"),
        ("[" * 30 + "]" * 30, "nested more than 20"),
        ("[" * 100_000, "nested more than 20"),
        ("&a [*a]", "more than 20,000 values"),
        (BOMB, "more than 20,000 values"),
        ("#" * 300_000, "larger than 256 KB"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_bad_input_is_refused_with_its_cause(source, cause):
    with pytest.raises(yaml_io.Unreadable, match=cause):
        yaml_io.read(source)
