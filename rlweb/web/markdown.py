"""Markdown, for notes and reports. HTML in it stays text, and nothing in it loads by itself.

It departs from CommonMark where that would garble what researchers write as plain text: a line's
end is kept, and `__init__`, `2*3*4`, `runs/*/ckpt_*`, `>200`, `# of seeds` and `[1]: a note` stay
as they were typed.
"""

from collections.abc import Sequence

import nh3
from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

_MAX_TOKENS = 30_000
"""Past this, a table stays text. Short rows are filled up, so a few lines can make many cells."""
_MAX_LEVEL = 16
"""Deeper lists and quotations stay text. At 20 levels the parser drops all that follows."""

_SANITISER = nh3.Cleaner(
    tags={
        *("p", "br", "hr", "blockquote", "pre", "code", "em", "strong", "s", "a", "ul", "ol", "li"),
        *("h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"),
    },
    attributes={"a": {"href", "title"}, "ol": {"start"}, "th": {"style"}, "td": {"style"}},
    set_tag_attribute_values={"pre": {"tabindex": "0"}, "table": {"tabindex": "0"}},
    filter_style_properties={"text-align"},
    url_schemes={"http", "https", "mailto"},
)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return len(state.tokens) < _MAX_TOKENS and rules_block.table(state, start, end, silent)


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Takes `> text` for a quotation, and leaves `>200` and `>= 5` alone."""
    first = state.bMarks[start] + state.tShift[start]
    is_spaced = not state.src[first + 1 : first + 2].strip()
    return (
        is_spaced and state.level < _MAX_LEVEL and rules_block.blockquote(state, start, end, silent)
    )


def _heading(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Leaves `# of seeds` alone, in which the mark means "number"."""
    is_number = state.src.startswith("# of ", state.bMarks[start] + state.tShift[start])
    return not is_number and rules_block.heading(state, start, end, silent)


def _list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.level < _MAX_LEVEL and rules_block.list_block(state, start, end, silent)


def _adjust(state: StateCore) -> None:
    for token in state.tokens:
        if token.type in ("heading_open", "heading_close"):  # The page has the one h1.
            token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"
        if token.children:
            _keep_literal_marks(token.children)
            token.children = [part for child in token.children for part in _without_image(child)]


def _keep_literal_marks(tokens: list[Token]) -> None:
    """Turns emphasis back into text, if it begins inside a word or a path, or with `__`."""
    are_literal = []
    before = ""
    for token in tokens:
        if token.tag in ("em", "strong"):
            if token.nesting == 1:
                is_in_word = before.isascii() and before.isalnum()
                is_in_path = token.tag == "em" and before in ("/", "_", ")", "]")
                are_literal.append(is_in_word or is_in_path or token.markup == "__")
            if are_literal[-1] if token.nesting == 1 else are_literal.pop():
                token.type, token.content = "text", token.markup
        if token.type != "text" or token.content:
            before = token.content[-1:] if token.type == "text" else ""


def _without_image(token: Token) -> list[Token]:
    """Returns a link in place of an image, whose loading would tell its host who reads the page."""
    if token.type != "image":
        return [token]
    address = str(token.attrs["src"])
    return [
        Token("link_open", "a", 1, attrs={"href": address}),
        Token("text", "", 0, content=f"Image: {token.content or address}"),
        Token("link_close", "a", -1),
    ]


def _make_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "xhtmlOut": False})
    parser.enable(["table", "strikethrough"]).disable("reference")
    parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})
    parser.block.ruler.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})
    parser.block.ruler.at("list", _list, {"alt": ["paragraph", "blockquote"]})
    parser.block.ruler.at("heading", _heading, {"alt": ["paragraph", "blockquote"]})
    parser.core.ruler.push("adjust", _adjust)
    parser.parse("*The first use compiles the rules, which threads must not do at once.*")
    return parser


_PARSER = _make_parser()


def parse(text: str) -> list[Token]:
    return _PARSER.parse(text)


def html_of(tokens: Sequence[Token]) -> str:
    """Returns sanitised HTML."""
    return _SANITISER.clean(_PARSER.renderer.render(tokens, _PARSER.options, {}))
