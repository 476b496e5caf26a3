from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.runs.services import labels
from rlweb.web.templatetags.prose import markdown
from tests.builders import stored_run


class Read(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.attributes = "", set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "note",
    [
        "lr was <too> high & a < b > c",
        "train_batch_size and num_env_runners_per_node",
        "learners/__all_modules__/loss, see __init__",
        "2*3*4 runs, lr*2 and gamma*3, 2**10 or 2**12",
        ">200 by the end\n>= 5 seeds",
        "[1]: rerun",
        "<script>alert(1)</script>",
        "#3 failed",
        "# of seeds: 3\n# of runners: 2",
        "runs/*/ckpt_*",
        "learners/*/loss and env_runners/*/return",
        "(a+b)*c*d",
    ],
)
def test_plain_notes_read_as_they_were_typed(note):
    read = Read(markdown(note))
    assert read.text.strip() == note
    assert read.tags <= {"p", "br"}


def test_markdown_is_rendered_and_line_ends_are_kept():
    html = markdown(
        "# Plan\r\n**one**\r\n_two_ `<b>`\n\n> said\n\n| a |\n|--:|\n| 1 |\n\n- [x](/runs/1)"
    )
    assert "<h2>Plan</h2>\n<p><strong>one</strong><br>\n<em>two</em> <code>&lt;b&gt;</code>" in html
    assert '<td style="text-align:right">1</td>' in html
    assert '<a href="/runs/1"' in html
    assert "<blockquote>" in html


def test_an_image_is_a_link():
    read = Read(markdown("![curve](https://example.org/a.png)"))
    assert (read.text.strip(), read.tags) == ("Image: curve", {"p", "a"})
    assert ("href", "https://example.org/a.png") in read.attributes


def test_short_rows_cannot_make_a_million_cells():
    table = "|a" * 100 + "\n" + "|-" * 100 + "\n" + "x\n" * 110 + "\n"
    assert markdown(table * 30).count("<table") == 1


@pytest.mark.parametrize("mark", ["- ", "> ", "1. > "])
def test_deep_nesting_drops_nothing(mark):
    assert Read(markdown(f"{mark * 30}deep\n\nafter")).text.split()[-2:] == ["deep", "after"]


PIECES = [
    *("<script>", "</script>", "<img src=x onerror=x>", "![a](//x)", "[a](javascript:x)", "<!--"),
    *("[a](data:image/png;base64,AA)", "<javascript:x>", '[a](/ "\\" onclick=x")', "![", "[", "]"),
    *(
        "](x)",
        "*",
        "**",
        "_",
        "__",
        "~~",
        "`",
        "```",
        "\n",
        "\n\n",
        "> ",
        "- ",
        "|",
        "|-|",
        "a",
        " ",
    ),
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_text_runs_or_loads_anything(text):
    read = Read(markdown(text))
    assert not read.tags & {"script", "img", "style"}
    assert {name for name, _ in read.attributes} <= {"href", "title", "rel", "tabindex", "style"}
    links = [value for name, value in read.attributes if name == "href"]
    assert not any(link.startswith(("javascript:", "data:")) for link in links)


def test_a_runs_page_renders_its_notes(signed_in):
    run = stored_run()
    labels.describe(run, notes="**Good** <script>x</script>")
    page = signed_in.get(run.get_absolute_url()).text
    assert "<strong>Good</strong> &lt;script&gt;x&lt;/script&gt;" in page
