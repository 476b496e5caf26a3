"""Between a setting's value and what stands in its field: text, or rows of a name and a value."""

import re
from typing import Any

from rlweb.experiments import command_lines
from trainer import keys
from trainer.spec import yaml_io
from trainer.spec.blocks.code import ARGUMENTS, Name, Names
from trainer.spec.blocks.source import ARGS
from trainer.spec.fields.catalog import Setting
from trainer.spec.fields.value_types import MappingOf, Yaml
from trainer.spec.numerals import refuse_ambiguous_commas
from trainer.spec.sweeping import LISTS, RANGES
from trainer.user_code import Named

Typed = str | list[tuple[str, str]]


def takes_rows(setting: Setting) -> bool:
    return isinstance(getattr(setting.kind, "kind", setting.kind), MappingOf | Name | Names)


def role_of(setting: Setting) -> str:
    """Returns the role of the package names that the setting takes, or "" if it takes none."""
    return getattr(getattr(setting.kind, "kind", None), "role", "")


def to_typed(setting: Setting, value: Any) -> Typed:
    """Returns what the value's field shows. An invalid value is shown as it is."""
    if setting.path == ARGS:
        return command_lines.write(value) if value else ""
    if role_of(setting):
        given = [Named.from_data(entry) for entry in _names_in(value)]
        rows = [(named.name, yaml_io.write_inline(named.args)[1:-1]) for named in given]
        return rows or (yaml_io.write_inline(value) if value else "")
    if takes_rows(setting) and isinstance(value, dict):
        return [(_name_of(setting, key), yaml_io.write_inline(item)) for key, item in value.items()]
    try:
        return setting.kind.show(setting.kind.clean(value))
    except ValueError:
        is_plain = isinstance(value, str) and value.strip() and value.isprintable()
        return value if is_plain else yaml_io.write_inline(value)


def _names_in(value: Any) -> list[Any]:
    """Returns the value's names as a list, or [] if a row cannot hold one of them."""
    given = value if isinstance(value, list) else [value]
    fits = all(
        isinstance(entry, str)
        or (
            isinstance(entry, dict)
            and entry.keys() <= {"name", "args"}
            and isinstance(entry.get("name"), str)
            and isinstance(entry.get("args", {}), dict)
        )
        for entry in given
    )
    return given if fits else []


def from_typed(setting: Setting, typed: Typed) -> Any:
    """Returns the value that was typed. Invalid text is kept, for the check to say why.

    Raises ValueError where no spec could hold what was typed.
    """
    if setting.path == ARGS:
        return command_lines.read(str(typed))
    if role_of(setting):
        return yaml_io.read_field(typed) if isinstance(typed, str) else _named(setting, typed)
    if isinstance(typed, list):
        rows = [(_key_of(setting, name), _cell(setting, name, text)) for name, text in typed]
        return keys.encode(yaml_io.unique(rows))
    if isinstance(setting.kind, Yaml):
        return yaml_io.read_field(typed, setting.path)
    refuse_ambiguous_commas(typed)
    if re.match(rf"\{{\s*({'|'.join((*LISTS, *RANGES))})\s*:", typed):
        return yaml_io.read_field(typed, setting.path)
    try:
        return setting.kind.clean(typed)
    except ValueError:
        return yaml_io.plain(typed)


def _named(setting: Setting, rows: list[tuple[str, str]]) -> Any:
    found: list[Any] = []
    for name, text in rows:
        try:
            args = ARGUMENTS.clean(text)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        found.append({"name": yaml_io.plain(name.strip()), "args": args} if args else name.strip())
    is_single = isinstance(getattr(setting.kind, "kind", None), Name)
    return found[0] if is_single and len(found) == 1 else found


def _key_of(setting: Setting, name: str) -> Any:
    """Returns the key that a row's name stands for.

    Where keys keep their types, a row's name is read as in YAML: 1 is a number, "1" is text.
    """
    name = name.strip()
    if not yaml_io.keeps_key_types(setting.path):
        return name
    try:
        key = yaml_io.read_field(name)
    except yaml_io.Unreadable:
        return name
    is_quoted = isinstance(key, str) and name.startswith(("'", '"'))
    is_one_word = re.fullmatch(r"[-+.~\w]+", name) and not isinstance(key, list)
    return key if is_quoted or is_one_word else name


def _name_of(setting: Setting, key: str) -> str:
    """Returns the row's name for a key. It is the reverse of `_key_of`."""
    decoded = keys.decode_key(key)
    needs_no_yaml = not yaml_io.keeps_key_types(setting.path) or _key_of(setting, key) == decoded
    return key if needs_no_yaml else yaml_io.write_inline(decoded)


def _cell(setting: Setting, name: str, text: str) -> Any:
    if not name.strip():
        raise ValueError(f"The value {text.strip()[:80]} needs a name.")
    if not text.strip():
        raise ValueError(f"{name} needs a value. For Python's None, type null.")
    try:
        return yaml_io.read_field(text, f"{setting.path}.{name.strip()}")
    except yaml_io.Unreadable as error:
        raise ValueError(f"{name}: {error} Put text in quotes.") from None
