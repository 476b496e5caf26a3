"""Between a setting's value and what stands in its field: text, or rows of a name and a value."""

from typing import Any

from trainer.spec import reading
from trainer.spec.catalog import Setting
from trainer.spec.kinds import MappingOf

Typed = str | list[tuple[str, str]]


def takes_rows(setting: Setting) -> bool:
    return isinstance(getattr(setting.kind, "kind", setting.kind), MappingOf)


def to_typed(setting: Setting, value: Any) -> Typed:
    """An invalid value is shown as it is."""
    if takes_rows(setting) and isinstance(value, dict):
        return [(name, reading.write_inline(each)) for name, each in value.items()]
    try:
        return setting.kind.show(setting.kind.clean(value))
    except ValueError:
        is_plain = isinstance(value, str) and value.strip() and value.isprintable()
        return value if is_plain else reading.write_inline(value)


def from_typed(setting: Setting, typed: Typed) -> Any:
    """Text that the setting will not take is kept, for the check to say why.

    Raises ValueError where no spec could hold what was typed.
    """
    if isinstance(typed, list):
        rows = [(name.strip(), _cell(name, text)) for name, text in typed]
        return reading.unique(rows)
    if typed.startswith("{") and "grid_search" in typed:
        return reading.read(typed)
    try:
        return setting.kind.clean(typed)
    except ValueError:
        return reading.plain(typed)


def _cell(name: str, text: str) -> Any:
    if not name.strip():
        raise ValueError(f"The value {text.strip()[:80]} needs a name.")
    if not text.strip():
        raise ValueError(f"{name} needs a value. For Python's None, type null.")
    try:
        return reading.read(text)
    except reading.Unreadable as error:
        raise ValueError(f"{name}: {error} Put text in quotes.") from None
