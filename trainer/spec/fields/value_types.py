"""Kinds of value that a setting can take.

`clean` takes a value from YAML or JSON, or the text typed into a form, and returns it in its proper
type. It raises ValueError with a message for the user.
"""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from trainer import keys
from trainer.spec import yaml_io
from trainer.spec.numerals import comma_hint, read_number
from trainer.spec.problems import suggest


class Kind(ABC):
    @property
    @abstractmethod
    def wanted(self) -> str:
        """What a valid value is, to follow the word "Expected"."""

    @abstractmethod
    def clean(self, value: object) -> Any: ...

    def show(self, value: object) -> str:
        """Returns the text that `clean` turns back into this value."""
        return value if isinstance(value, str) else yaml_io.write_inline(value)

    def refuse(self, value: object, hint: str = "") -> ValueError:
        shown = repr(value) if isinstance(value, str) else yaml_io.write_inline(value)
        return ValueError(f"Expected {self.wanted}, not {shown[:80]}.{hint}")


def _typed(value: object, brackets: str, path: str = "") -> Any:
    """Parses text typed for a list or a mapping, with or without its outer brackets."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if brackets == "[]":
        text = text.replace("(", "[").replace(")", "]")
    on_one_line = "\n" not in text and not text.startswith(brackets[0])
    return yaml_io.read_field(brackets[0] + text + brackets[1] if on_one_line else text, path)


@dataclass(frozen=True)
class Number(Kind):
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    above: bool = False
    """Whether `low` itself is left out."""

    @property
    def wanted(self) -> str:
        noun = "a whole number" if self.whole else "a number"
        low, high = f"{self.low:,.10g}", f"{self.high:,.10g}"
        if self.above:
            return f"{noun} above {low}" + (f", up to {high}" if self.high < math.inf else "")
        if self.high < math.inf:
            return f"{noun} from {low} to {high}"
        return f"{noun} of {low} or more" if self.low > -math.inf else noun

    def clean(self, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float | str):
            raise self.refuse(value)
        try:
            number = float(self._read(value) if isinstance(value, str) else value)
        except (ValueError, OverflowError):
            raise self.refuse(value, comma_hint(str(value))) from None
        in_range = self.low <= number <= self.high and not (self.above and number == self.low)
        if not (math.isfinite(number) and in_range):
            raise self.refuse(value)
        if number.is_integer() and abs(number) < 2**53:
            typed_whole = isinstance(value, str) and "." not in value
            return int(number) if self.whole or typed_whole or isinstance(value, int) else number
        if self.whole:
            raise self.refuse(value)
        return number

    def _read(self, text: str) -> float:
        """Parses a number. A share may be a percentage, since pages print it so."""
        is_share = (self.low, self.high) == (0, 1) and not self.whole
        if is_share and text.rstrip().endswith("%"):
            return round(read_number(text.rstrip()[:-1]) / 100, 15)
        return read_number(text)

    def show(self, value: object) -> str:
        return str(value)


@dataclass(frozen=True)
class Boolean(Kind):
    wanted = "true or false"

    def clean(self, value: object) -> bool:
        word = str(value).strip().lower()
        if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            raise self.refuse(value)
        return word in ("true", "yes", "on", "1")


@dataclass(frozen=True)
class Choice(Kind):
    options: tuple[str, ...]

    @property
    def wanted(self) -> str:
        *others, last = self.options
        return f"{', '.join(others)} or {last}" if others else last

    def clean(self, value: object) -> str:
        for option in self.options:
            if isinstance(value, str) and value.strip().lower() == option.lower():
                return option
        raise self.refuse(value, suggest(value, self.options))


@dataclass(frozen=True)
class Always(Kind):
    """A setting that can have one value only."""

    value: Any
    reason: str

    @property
    def wanted(self) -> str:
        return self.show(self.value)

    def clean(self, value: object) -> Any:
        if str(value).strip().lower() != self.wanted:
            raise self.refuse(value, f" {self.reason}")
        return self.value


@dataclass(frozen=True)
class Text(Kind):
    longest: int = 200

    @property
    def wanted(self) -> str:
        return f"one line of text, of 1 to {self.longest} characters"

    def clean(self, value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.refuse(value, " Put it in quotes." if isinstance(value, bool) else "")
        text = str(value).strip()
        if not 0 < len(text) <= self.longest or re.search(r"[\x00-\x1f\x7f]", text):
            raise self.refuse(value)
        return text


@dataclass(frozen=True)
class ModuleName(Kind):
    """RLlib makes a folder of each module, and splits metric keys at `--` when it restores."""

    wanted = "a module name of letters, digits, _ and single - or . between them"

    def clean(self, value: object) -> str:
        name = Text(64).clean(value)
        if not re.fullmatch(r"\w+([-.]\w+)*", name) or name == "__all_modules__":
            raise self.refuse(value)
        return name


@dataclass(frozen=True)
class ListOf(Kind):
    item: Kind
    described: str
    length: int | None = None

    @property
    def wanted(self) -> str:
        return self.described

    def clean(self, value: object) -> list[Any]:
        items = _typed(value, "[]")
        if not isinstance(items, list | tuple) or self.length not in (None, len(items)):
            raise self.refuse(value)
        return [self.item.clean(item) for item in items]

    def show(self, value: Any) -> str:
        text = yaml_io.write_inline(value)
        return text[1:-1] if value and not isinstance(value[0], list | tuple) else text


@dataclass(frozen=True)
class MappingOf(Kind):
    """With no `item`, any plain data."""

    described: str = "names with values, such as {size: 8}"
    item: Kind | None = None
    key: Kind = Text()
    path: str = ""
    """Where it stands in a spec, which decides whether keys that are typed as numbers stay so."""

    @property
    def wanted(self) -> str:
        return self.described

    def clean(self, value: object) -> dict[str, Any]:
        items = _typed(value, "{}", self.path)
        if not isinstance(items, dict):
            raise self.refuse(value)
        if isinstance(value, str):
            # YAML reads `{size=8}` and `{size:8}` as one key with no value.
            for key, item in items.items():
                if item is None and re.search("[:= ]", str(keys.decode_key(key))):
                    raise self.refuse(value, " A colon and a space follow each name.")
        clean_item = self.item.clean if self.item else lambda item: item
        return {self.key.clean(key): clean_item(item) for key, item in items.items()}


@dataclass(frozen=True)
class Schedule(Kind):
    """A constant, or RLlib's piecewise linear schedule over env steps."""

    level: Number

    @property
    def wanted(self) -> str:
        return f"{self.level.wanted}, or a schedule such as [[0, 0.001], [100000, 0.0001]]"

    def clean(self, value: object) -> Any:
        if not (isinstance(value, list | tuple) or str(value).lstrip().startswith(("[", "("))):
            return self.level.clean(value)
        pair = ListOf(Number(), "a pair of env step and value, such as [0, 0.001]", length=2)
        pairs = ListOf(pair, self.wanted).clean(value)
        steps = [Number(0, whole=True).clean(step) for step, _ in pairs]
        if len(steps) < 2 or steps[0] != 0 or any(a >= b for a, b in pairwise(steps)):
            raise ValueError("A schedule has two or more pairs, with steps that rise from 0.")
        # A schedule may fall to 0 where a constant may not be 0.
        level = Number(self.level.low, self.level.high)
        return [[step, level.clean(point)] for step, (_, point) in zip(steps, pairs, strict=True)]

    def show(self, value: object) -> str:
        return yaml_io.write_inline(value) if isinstance(value, list | tuple) else str(value)


@dataclass(frozen=True)
class Either(Kind):
    first: Kind
    second: Kind

    @property
    def wanted(self) -> str:
        return f"{self.first.wanted}, or {self.second.wanted}"

    def clean(self, value: object) -> Any:
        for kind in (self.first, self.second):
            try:
                return kind.clean(value)
            except ValueError:
                continue
        raise self.refuse(value, comma_hint(str(value)))


@dataclass(frozen=True)
class Nullable(Kind):
    kind: Kind

    @property
    def wanted(self) -> str:
        return f"{self.kind.wanted}, or none"

    def clean(self, value: object) -> Any:
        if value is None or (isinstance(value, str) and value.strip().lower() in ("none", "null")):
            return None
        return self.kind.clean(value)

    def show(self, value: object) -> str:
        return "none" if value is None else self.kind.show(value)


@dataclass(frozen=True)
class Yaml(Kind):
    """Any plain data, for an argument whose type we do not know. RLlib judges the value.

    The editor reads its field as YAML, so `clean` can leave text as text.
    """

    wanted = "a value in YAML"

    def clean(self, value: object) -> Any:
        return value

    def show(self, value: object) -> str:
        return yaml_io.write_inline(value)


@dataclass(frozen=True)
class Anything(Kind):
    """For a setting that is kept in the spec but never applied."""

    wanted = "any value"

    def clean(self, value: object) -> Any:
        return value
