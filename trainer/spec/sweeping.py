"""A spec that makes several runs: seeds, variants, and values that are lists or ranges."""

import copy
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from trainer.keys import decode_key
from trainer.spec import yaml_io
from trainer.spec.blocks.sweep_options import MAX_CONFIGURATIONS, MAX_RUNS, SETTINGS, Options
from trainer.spec.fields import field_overrides
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.fields.given_values import read_values
from trainer.spec.fields.value_types import MappingOf, Nullable, Number, Text
from trainer.spec.paths import changed, values_of, values_under
from trainer.spec.problems import Problems, SpecError

MAX_TOTAL_BYTES = 64 * 2**20
"""Of all its runs' specs, since each run and each job stores a copy."""
KEYS = ("seeds", "variants", "sweep")
VARIANT = "variant"
LISTS, RANGES = ("grid_search", "choice"), ("uniform", "loguniform", "randint")
SEEDS = Number(1, MAX_RUNS, whole=True)
_ARGUMENTS = ("source", "args")

Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Axis:
    keys: Keys
    """To its place in the spec. Empty for the variants."""
    kind: str
    values: list[Any]
    """Those on offer, or a range's two ends."""
    flag: str = ""
    """In a script's command line, the option whose value it is."""

    @property
    def name(self) -> str:
        keys = (*self.keys[:-1], self.flag) if self.flag else self.keys
        return ".".join(map(str, keys)).removeprefix("config.") or VARIANT

    @property
    def is_range(self) -> bool:
        return self.kind in RANGES

    @property
    def size(self) -> int:
        """How many values it can take, as far as a sweep can tell."""
        if self.kind == "randint":
            return int(self.values[1] - self.values[0])
        return MAX_CONFIGURATIONS if self.is_range else len(self.values)

    @property
    def extremes(self) -> list[Any]:
        return [self.values[0], self.values[1] - 1] if self.kind == "randint" else self.values


@dataclass(frozen=True)
class Sweep:
    base: dict[str, Any]
    axes: list[Axis]
    variants: dict[str, dict[str, Any]]
    """Each one's changes, by path."""
    seeds: int
    options: Options

    @property
    def search(self) -> str:
        draws = any(axis.kind != "grid_search" for axis in self.axes)
        return (
            self.options.search if self.options.search != "auto" else "random" if draws else "grid"
        )

    @property
    def configurations(self) -> int:
        """The number of configurations, none of which is drawn twice."""
        possible = math.prod(axis.size for axis in self.axes)
        return possible if self.search == "grid" else min(possible, self.options.samples)

    @property
    def runs(self) -> int:
        return self.configurations * self.seeds

    @property
    def max_concurrent(self) -> int:
        return self.options.max_concurrent or (2 if self.search == "tpe" else MAX_RUNS)

    @property
    def budget(self) -> tuple[str, float] | None:
        """The metric that counts it, and its size. None unless all runs have the same."""
        if self.varied & {"stop.env_steps", "stop.iterations"}:
            return None
        stop = self.base.get("stop")
        for name, metric in (("env_steps", "env_steps"), ("iterations", "iteration")):
            with suppress(ValueError):
                return metric, Number().clean(stop.get(name) if isinstance(stop, dict) else None)
        return None

    @property
    def budget_in_all(self) -> int | None:
        return round(self.budget[1] * self.runs) if self.budget else None

    @property
    def varied(self) -> set[str]:
        return {*(axis.name for axis in self.axes), *itertools.chain(*self.variants.values())}

    @property
    def largest_spec_bytes(self) -> int:
        """The size in JSON of the spec that has the longest value of each axis."""

        def longest(axis: Axis) -> Any:
            sizes = (len(json.dumps(v if axis.keys else self.variants[v])) for v in axis.values)
            return max(zip(sizes, axis.values, strict=True), key=lambda sized: sized[0])[1]

        return len(json.dumps(self.spec_for({axis.name: longest(axis) for axis in self.axes})))

    def grid(self) -> Iterator[dict[str, Any]]:
        for values in itertools.product(*(axis.values for axis in self.axes)):
            yield {axis.name: value for axis, value in zip(self.axes, values, strict=True)}

    def to_try(self) -> list[dict[str, Any]]:
        """Returns the configurations to check.

        They are the first of every axis, then each other value or end in turn.
        """
        first = {axis.name: axis.values[0] for axis in self.axes}
        others = (
            first | {axis.name: extreme} for axis in self.axes for extreme in axis.extremes[1:]
        )
        return [first, *itertools.islice(others, MAX_CONFIGURATIONS)]

    def spec_for(self, values: Mapping[str, Any]) -> dict[str, Any]:
        data = copy.deepcopy(self.base)
        for axis in (axis for axis in self.axes if axis.keys):
            level: Any = data
            for key in axis.keys[:-1]:
                level = level[key]
            level[axis.keys[-1]] = values[axis.name]
        return changed(data, self.variants.get(values.get(VARIANT, ""), {}))


def label_of(values: Mapping[str, Any]) -> str:
    shown = {
        k: f"{v:.4g}"
        if isinstance(v, float)
        else v
        if isinstance(v, str)
        else yaml_io.write_inline(v)
        for k, v in values.items()
    }
    return ", ".join(
        text if name == VARIANT else f"{decode_key(name.rpartition('.')[2])} {text}"
        for name, text in shown.items()
    )


def is_sweep(data: object) -> bool:
    return isinstance(data, dict) and any(
        [*(data.get(key) not in (None, "", {}) for key in KEYS), *_places(data)]
    )


def _places(level: Any, keys: Keys = ()) -> Iterator[tuple[Keys, str, Any]]:
    if keys == _ARGUMENTS and isinstance(level, list):
        for index, word in enumerate(level):
            yield from _places(word, (*keys, index))
    for key, value in level.items() if isinstance(level, dict) else ():
        is_axis = key == LISTS[0] or (key in (*LISTS, *RANGES) and isinstance(value, list))
        if keys and len(level) == 1 and is_axis:
            yield keys, key, value
        elif keys or key not in KEYS:
            yield from _places(value, (*keys, key))


def read(data: Mapping[str, Any]) -> Sweep:
    """Raises SpecError. The specs that it makes are not checked here."""
    problems = Problems()
    given = read_values(
        dict(values_under("sweep", data.get("sweep"), problems)), SETTINGS, "sweep", problems
    )
    options = Options(**{path.removeprefix("sweep."): value for path, value in given.items()})
    axes = [axis for place in _places(data) if (axis := _axis(*place, problems))]
    axes = [replace(axis, flag=_flag_before(axis.keys, data)) for axis in axes]
    variants = _variants(data.get("variants") or {}, axes, problems)
    if variants:
        axes = [Axis((), "grid_search", list(variants)), *axes]
    seeds = 1
    try:
        seeds = 1 if data.get("seeds") in (None, "") else int(SEEDS.clean(data["seeds"]))
    except ValueError as error:
        problems.error("seeds", str(error))
    sweep = Sweep(
        {key: value for key, value in data.items() if key not in KEYS},
        axes,
        variants,
        seeds,
        options,
    )
    for axis in (axis for axis in axes if axis.is_range and sweep.search == "grid"):
        problems.error(axis.name, "A grid takes lists of values. Search at random, or list some.")
    if sweep.search != "grid" and not axes:
        problems.error(
            "sweep.search", "No value is a list or a range, so there is nothing to draw."
        )
    if "sweep.samples" in given and sweep.search == "grid":
        problems.error(
            "sweep.samples", "A grid tries every value. Choose random or tpe, or give seeds."
        )
    is_large = sweep.runs > MAX_RUNS or sweep.configurations > MAX_CONFIGURATIONS
    if is_large and not problems.errors:
        size = f"This makes {sweep.configurations:,} configurations and {sweep.runs:,} runs."
        problems.error("sweep", f"{size} The limits are {MAX_CONFIGURATIONS} and {MAX_RUNS:,}.")
    if not problems.errors and (most := sweep.largest_spec_bytes) * sweep.runs > MAX_TOTAL_BYTES:
        total = f"{sweep.runs:,} runs with a spec of {most // 1024:,} KB each"
        problems.error("sweep", f"{total} are over the limit of {MAX_TOTAL_BYTES // 2**20} MB.")
    _check_judging(sweep, problems)
    if problems.errors:
        raise SpecError(problems.errors)
    return sweep


def _check_judging(sweep: Sweep, problems: Problems) -> None:
    """Checks that the configurations can be compared.

    Early stopping and TPE weigh configurations against each other, so those must be alike.
    """
    if sweep.options.early_stopping and not sweep.budget:
        problems.error(
            "sweep.early_stopping",
            "It needs one budget for all runs: stop.env_steps or stop.iterations.",
        )
    if sweep.options.confirm and sweep.configurations < 2:
        problems.error("sweep.confirm", "With one configuration there is no winner to confirm.")
    asked = {
        "sweep.early_stopping": sweep.options.early_stopping,
        "sweep.search": sweep.search == "tpe",
    }
    for path in (path for path, is_asked in asked.items() if is_asked and ENV in sweep.varied):
        problems.error(
            path, "Scores on unlike environments cannot be weighed. Make a sweep for each."
        )


def _flag_before(keys: Keys, data: Mapping[str, Any]) -> str:
    """Returns `--level` for the place after it in a command line, unless it is given twice."""
    if not isinstance(index := keys[-1], int) or keys[:-1] != _ARGUMENTS or index == 0:
        return ""
    words = data["source"]["args"]
    flag = words[index - 1]
    return flag if re.fullmatch(r"--?[A-Za-z][\w-]*", str(flag)) and words.count(flag) == 1 else ""


def _axis(keys: Keys, kind: str, values: object, problems: Problems) -> Axis | None:
    name = Axis(keys, kind, []).name
    try:
        if not isinstance(values, list) or not values:
            raise ValueError(f"Expected a list after {kind}, such as [0.001, 0.01].")
        if kind in LISTS:
            texts = Counter(map(yaml_io.write_inline, values))
            for text in (text for text, count in texts.items() if count > 1):
                raise ValueError(f"{text[:40]} is listed twice. To repeat a run, give seeds.")
            return Axis(keys, kind, values)
        end = (
            Number(0, above=True)
            if kind == "loguniform"
            else Number(-1e15, 1e15, whole=kind == "randint")
        )
        ends = [end.clean(bound) for bound in values]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise ValueError(f"{kind} takes its lower end, then its upper.")
    except ValueError as error:
        problems.error(name, str(error))
        return None
    return Axis(keys, kind, ends)


def _variants(given: object, axes: list[Axis], problems: Problems) -> dict[str, dict[str, Any]]:
    """Reads the variants. Each is a part of a spec, or of its `config`, or settings by path."""
    try:
        named = MappingOf(
            "variants by name, such as {slow: {training: {lr: 0.0001}}}",
            Nullable(MappingOf()),
            Text(40),
        ).clean(given)
    except ValueError as error:
        problems.error("variants", str(error))
        return {}
    found = {}
    for name, part in named.items():
        sections = {
            key: value for key, value in (part or {}).items() if key in field_overrides.SECTIONS
        }
        rest = {key: value for key, value in (part or {}).items() if key not in sections}
        found[name] = values_of(rest, problems) | values_of({"config": sections}, problems)
        for axis in (axis for axis in axes if axis.name in found[name]):
            problems.error("variants", f"{name} sets {axis.name}, which is also swept. Keep one.")
    return found
