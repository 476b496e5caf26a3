"""The parser of a report's text, on drawn inputs."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.reports import document
from rlweb.reports.document import Block, BlockError, Prose
from rlweb.web.errors import InvalidInput

PIECES = [
    *("```", "````", "~~~", "```rlweb chart", "rlweb", "run: 1", '"', ":", "\\", "`", "<div>"),
    *(
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        " ",
        "    ",
        "\t",
        "> ",
        "- ",
        "1. ",
        "# ",
        "|a|\n|-|",
        "é\u2028",
    ),
]
MARKDOWN = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
NAMES = st.sampled_from(["run", "metric", "q", "x_min"])
OPTIONS = st.dictionaries(NAMES, st.lists(st.text(max_size=20) | MARKDOWN, min_size=1, max_size=3))


@given(MARKDOWN, OPTIONS)
def test_a_block_that_is_added_to_any_text_is_read_back_as_it_was_made(text, options):
    text, block = document.cleaned(text), Block.of("chart", options)
    longer = document.cleaned(document.appended(text, block.source))
    *before, last = document.blocks_in(longer)
    assert longer.startswith(text)
    assert len(before) == len(document.blocks_in(text))
    assert (last.key, last.options()) == (block.key, options)


@given(MARKDOWN | st.text())
def test_any_text_has_parts_and_a_block_has_options_or_a_reason(text):
    for part in document.parts_of(f"{text}\n\n```rlweb chart\n{text}\n```"):
        if isinstance(part, Prose):
            assert "<div" not in part.html
        else:
            with contextlib.suppress(BlockError):
                assert all(part.options().values())


@given(MARKDOWN)
def test_a_stored_text_is_saved_again_unchanged(text):
    stored = document.cleaned(text)
    assert document.cleaned(stored.replace("\n", "\r\n")) == stored


def test_values_need_no_quotes():
    (block,) = document.blocks_in(
        'a\n\n~~~ RLweb  Verdict\ngroup: *\n\na: x {y: [8]}\nq: "b" c\n~~~'
    )
    assert (block.kind, block.line) == ("verdict", 3)
    assert block.options() == {"group": ["*"], "a": ["x {y: [8]}"], "q": ['"b" c']}


def test_a_fence_in_another_fence_or_in_a_list_is_code():
    assert not document.blocks_in("````\n```rlweb chart\n```\n````\n- ```rlweb chart\n  ```")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a" * 100_001, "100,000 characters"),
        ("```rlweb chart\n```\n" * 51, "50 blocks, and this has 51"),
        ("a\0", "NUL"),
    ],
    ids=["size", "blocks", "nul"],
)
def test_a_text_past_a_limit_is_refused(text, words):
    with pytest.raises(InvalidInput, match=words):
        document.cleaned(text)
