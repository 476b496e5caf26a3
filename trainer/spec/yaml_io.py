"""Turns YAML or JSON into plain data, within stated limits."""

import json
import math
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import yaml

from trainer import keys
from trainer.spec.numerals import split_number

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000
MAX_EXPANDED_BYTES = 1024 * 1024
MAX_PATH = 1000

_FOR_USER_CODE = re.compile(r"(^|\.)(env_config|args|_?model_config|learner_config_dict)($|\.)")
"""Matches the paths under which a key keeps its type. Anywhere else, a key is a name."""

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
    takes_aliases = True

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.takes_aliases and self.check_event(yaml.AliasEvent):
            raise Unreadable("An alias, such as *name, works only in a whole file.")
        self.depth += 1
        if self.depth > MAX_DEPTH + 1:
            raise Unreadable(_TOO_DEEP)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_document(self, node: Any) -> Any:
        # Counted before aliases and merges are expanded, which can take exponential time.
        waiting, count, size, mappings = [node], 0, 0, []
        while waiting:
            current = waiting.pop()
            if isinstance(current, yaml.ScalarNode):
                size += len(current.value.encode(errors="replace"))
                if size > MAX_EXPANDED_BYTES:
                    limit = f"{MAX_EXPANDED_BYTES // 2**20} MB"
                    raise Unreadable(f"With its aliases expanded, it is larger than {limit}.")
                continue
            count += len(current.value)
            if count > MAX_VALUES:
                raise Unreadable(f"It holds more than {MAX_VALUES:,} values.")
            is_mapping = isinstance(current, yaml.MappingNode)
            if is_mapping:
                mappings.append(current)
            self._refuse_split_numbers(current)
            waiting += _children(current)
        for mapping in dict.fromkeys(mappings):
            self._refuse_repeated_keys(mapping)
        return super().construct_document(node)

    def _refuse_split_numbers(self, node: yaml.CollectionNode) -> None:
        """Refuses a number with a thousands separator in a list.

        Within brackets a comma ends an item, so `[1,024]` would be read as 1 and 024.
        """
        for left, right in pairwise(_children(node)):
            are_bare = all(isinstance(n, yaml.ScalarNode) and not n.style for n in (left, right))
            if are_bare and right.start_mark.index == left.end_mark.index + 1:
                text = f"{left.value},{right.value}"
                if node.flow_style and re.fullmatch(r"[-+]?\d{1,3},0\d+(\.\d*)?", text):
                    raise Unreadable(split_number(text))

    def _refuse_repeated_keys(self, node: yaml.MappingNode) -> None:
        """Refuses a mapping that has a key twice.

        Keys are compared as Python compares them: 1, 1.0 and true are one, and "1" another.
        """
        seen: dict[Any, Any] = {}
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                is_merge = key.tag == _TAG + "merge"
                first = seen.setdefault(
                    key.value if is_merge else self.construct_object(key), value
                )
                if first is not value and _content(first) != _content(value):
                    raise Unreadable(f"Line {key.start_mark.line + 1}: {key.value} {_TWICE}")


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
    return [child for pair in node.value for child in pair] if is_mapping else node.value


def _content(node: Any) -> Any:
    """Returns a node's content without its quotes and layout."""
    is_scalar = isinstance(node, yaml.ScalarNode)
    return node.tag, node.value if is_scalar else list(map(_content, _children(node)))


class _FieldLoader(_Loader):
    """A spec has many fields, and aliases in each would multiply the limit on their expansion."""

    takes_aliases = False


def unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise Unreadable(f"{key} {_TWICE}")
        found[key] = value
    return found


def read(source: str | bytes, *, lenient: bool = False) -> Any:
    """Parses YAML or JSON into mappings with text keys, lists, text and finite numbers.

    With `lenient`, JSON's bare NaN and Infinity are kept as text.
    """
    return plain(_parse(source, _Loader, lenient=lenient))


def read_field(text: str, path: str = "") -> Any:
    """Parses one setting's value from YAML or JSON. `path` is its place in a spec."""
    return plain(_parse(text, _FieldLoader), path)


def _parse(source: str | bytes, loader: type[_Loader], *, lenient: bool = False) -> Any:
    if len(source) > MAX_BYTES:
        raise Unreadable(f"It is larger than {MAX_BYTES // 1024} KB.")
    source = source if isinstance(source, str) else decoded(source)
    try:
        # YAML would read most JSON too, but not with tabs as indentation.
        constant = str if lenient else None
        return json.loads(source, object_pairs_hook=unique, parse_constant=constant)
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except Unreadable:
        raise
    except ValueError:
        return _read_yaml(source, loader)


def decoded(source: bytes) -> str:
    """Decodes UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        return source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        raise Unreadable(f"It is not UTF-8 text: {error.reason} at {error.start}.") from None


def _read_yaml(source: str, loader: type[_Loader]) -> Any:
    try:
        return yaml.load(source, loader)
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
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise Unreadable(f"A value does not suit its type: {error}.") from None


def plain(value: object, path: str = "", depth: int = 0) -> Any:
    """Returns the value as data that JSON can hold. `path` is its place in a spec."""
    if depth > MAX_DEPTH:
        raise Unreadable(_TOO_DEEP)
    match value:
        case dict():
            return _plain_mapping(value, path, depth)
        case list() | tuple():
            return [plain(item, path, depth + 1) for item in value]
        case float() if not math.isfinite(value):
            raise Unreadable(f"{value} is not a finite number.")
        case str() if re.search("[\0\ud800-\udfff]", value):
            raise Unreadable(f"{value[:40]!r} holds a character that is not text.")
        case None | bool() | int() | float() | str():
            return value
    raise Unreadable(f"A {type(value).__name__} cannot be part of a spec.")


def _plain_mapping(mapping: dict[Any, Any], path: str, depth: int) -> dict[str, Any]:
    # The path is repeated for each value in the mapping wherever settings are listed or compared.
    if len(path) > MAX_PATH:
        raise Unreadable(f"The keys that lead to {path[:40]}… have over {MAX_PATH:,} characters.")
    pairs = []
    for given, value in mapping.items():
        key = keys.decode_key(given) if keeps_key_types(path) else str(keys.decode_key(given))
        if isinstance(key, tuple):
            raise Unreadable(f"The key {key} in {path} is not text, a number, a boolean or null.")
        pairs.append((plain(key), plain(value, f"{path}.{key}".lstrip("."), depth + 1)))
    return {keys.encode_key(key): value for key, value in unique(pairs).items()}


def keeps_key_types(path: str) -> bool:
    return bool(_FOR_USER_CODE.search(path))


def write(data: object) -> str:
    """Returns YAML that `read` turns back into the same data."""
    return yaml.dump(
        keys.decode(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100
    )


def write_inline(value: object) -> str:
    """Returns one line of YAML, as it would be typed into a form."""
    text = yaml.dump(
        [keys.decode(value)],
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

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_list(self, data: Any) -> Any:
        inline = not any(isinstance(item, dict) for item in data)
        return self.represent_sequence(_TAG + "seq", data, flow_style=inline or None)

    def represent_str(self, data: str) -> Any:
        # Unescaped, YAML takes these for line breaks, and folds them into spaces.
        style = '"' if re.search("[\n\x85\u2028\u2029]", data) else None
        return self.represent_scalar(_TAG + "str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(tuple, _Dumper.represent_list)
