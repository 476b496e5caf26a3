"""Turns YAML or JSON into plain data, within stated limits."""

import json
import math
import re
from typing import Any

import yaml

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000

_TAG = "tag:yaml.org,2002:"
_TOO_DEEP = f"It is nested more than {MAX_DEPTH} levels deep."
_TWICE = "is given twice, with different values."
_PASTED = {
    "```": " Leave out the ``` lines around it.",
    "\N{NO-BREAK SPACE}": " It holds no-break spaces, as from a web page. Use plain ones.",
    "\n\t": " YAML is indented with spaces, not tabs.",
}


class Unreadable(ValueError):
    """The message names the cause, and the line where there is one."""


class _Loader(yaml.SafeLoader):
    """YAML with numbers as people mean them.

    PyYAML reads `5e-05` as text, `010` as 8, `1:30` as 90 and `2024-01-01` as a date.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [
            (tag, pattern) for tag, pattern in resolvers if tag.endswith(("bool", "null", "merge"))
        ]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH + 1:
            raise Unreadable(_TOO_DEEP)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_document(self, node: Any) -> Any:
        # Counted before aliases and merges are expanded, which can take exponential time.
        waiting, count, mappings = [node], 0, []
        while waiting:
            current = waiting.pop()
            if isinstance(current, yaml.ScalarNode):
                continue
            count += len(current.value)
            if count > MAX_VALUES:
                raise Unreadable(f"It holds more than {MAX_VALUES:,} values.")
            is_mapping = isinstance(current, yaml.MappingNode)
            mappings += [current] * is_mapping
            waiting += _children(current)
        for mapping in mappings:
            _refuse_repeated_keys(mapping)
        return super().construct_document(node)


_Loader.add_implicit_resolver(
    _TAG + "int", re.compile(r"[-+]?(0|[1-9][0-9_]*)$"), list("-+0123456789")
)
_Loader.add_implicit_resolver(
    _TAG + "float",
    re.compile(r"[-+]?(([0-9][0-9_]*\.[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)$"),
    list("-+.0123456789"),
)


def _children(node: Any) -> list[Any]:
    is_mapping = isinstance(node, yaml.MappingNode)
    return [each for pair in node.value for each in pair] if is_mapping else node.value


def _content(node: Any) -> Any:
    """Less its quotes and layout."""
    is_scalar = isinstance(node, yaml.ScalarNode)
    return node.tag, node.value if is_scalar else list(map(_content, _children(node)))


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    seen: dict[str, Any] = {}
    for key, value in node.value:
        if isinstance(key, yaml.ScalarNode):
            first = seen.setdefault(key.value, value)
            if first is not value and _content(first) != _content(value):
                raise Unreadable(f"Line {key.start_mark.line + 1}: {key.value} {_TWICE}")


def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise Unreadable(f"{key} {_TWICE}")
        found[key] = value
    return found


def read(source: str | bytes, *, lenient: bool = False) -> Any:
    """The data in a YAML or JSON text: mappings with text keys, lists, text, finite numbers.

    With `lenient`, JSON's bare NaN and Infinity are kept as text.
    """
    if len(source) > MAX_BYTES:
        raise Unreadable(f"It is larger than {MAX_BYTES // 1024} KB.")
    source = source if isinstance(source, str) else decoded(source)
    try:
        # YAML would read most JSON too, but not with tabs as indentation.
        constant = str if lenient else None
        data = json.loads(source, object_pairs_hook=unique, parse_constant=constant)
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except Unreadable:
        raise
    except ValueError:
        data = _read_yaml(source)
    return plain(data)


def decoded(source: bytes) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        return source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        raise Unreadable(f"It is not UTF-8 text: {error.reason} at {error.start}.") from None


def _read_yaml(source: str) -> Any:
    try:
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"Line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        context = f" ({error.context})" if error.context else ""
        hint = next((hint for text, hint in _PASTED.items() if text in source), "")
        raise Unreadable(f"{line}{error.problem}{context}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise Unreadable(f"It is not text: {error.reason}, at {error.position}.") from None
    except Unreadable:
        raise
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except (ValueError, LookupError, AttributeError) as error:
        raise Unreadable(f"A value does not suit its type: {error}.") from None


def plain(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise Unreadable(_TOO_DEEP)
    match value:
        case dict():
            return {plain(str(key), depth): plain(each, depth + 1) for key, each in value.items()}
        case list() | tuple():
            return [plain(each, depth + 1) for each in value]
        case float() if not math.isfinite(value):
            raise Unreadable(f"{value} is not a finite number.")
        case str() if re.search("[\0\ud800-\udfff]", value):
            raise Unreadable(f"{value[:40]!r} holds a character that is not text.")
        case None | bool() | int() | float() | str():
            return value
    raise Unreadable(f"A {type(value).__name__} cannot be part of a spec.")


def write(data: Any) -> str:
    """YAML that `read` turns back into the same data."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def write_inline(value: Any) -> str:
    """One line of YAML, as typed into a form."""
    text = yaml.dump(
        [value],
        Dumper=_Dumper,
        default_flow_style=True,
        sort_keys=False,
        allow_unicode=True,
        width=math.inf,
    )
    return text.strip()[1:-1]


class _Dumper(yaml.SafeDumper):
    # Quotes whatever either this reader or a YAML 1.1 one would not take for text.
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: resolvers + _Loader.yaml_implicit_resolvers.get(first, [])
        for first, resolvers in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> Any:
        inline = not any(isinstance(each, dict) for each in data)
        return self.represent_sequence(_TAG + "seq", data, flow_style=inline or None)

    def represent_str(self, data: str) -> Any:
        # Unescaped, YAML takes these for line breaks, and folds them into spaces.
        style = '"' if re.search("[\n\x85\u2028\u2029]", data) else None
        return self.represent_scalar(_TAG + "str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(tuple, _Dumper.represent_list)
