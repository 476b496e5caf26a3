"""A spec in the making: the values carried over so far, and a note on each key that was not."""

import enum
from dataclasses import dataclass, field, replace
from typing import Any

from trainer.algorithms import ALGORITHMS
from trainer.spec import observations, yaml_io
from trainer.spec.blocks import checkpoints, stopping
from trainer.spec.fields.catalog import Setting, settings_of
from trainer.spec.paths import spec_from
from trainer.spec.problems import SpecError

_ALWAYS_KEPT = (
    *("env_runners.num_env_runners", "env_runners.num_envs_per_env_runner"),
    *("training.lr", "training.gamma", "training.num_epochs", "training.minibatch_size"),
)


class Level(enum.Enum):
    ASKED = "asked"
    """Only the user knows what should take its place."""
    CHANGED = "changed"
    """The run may differ from the original."""
    MINOR = "minor"
    """The key was switched off, or made no difference to learning."""


@dataclass(frozen=True)
class Note:
    key: str
    message: str
    level: Level = Level.CHANGED


@dataclass(frozen=True)
class Carried:
    """A value that is carried over into the spec, with the key that it had in the file."""

    key: str
    value: Any
    rank: int
    """If two keys stand for one setting, RLlib obeyed the one with the higher rank."""
    exact: bool
    """False for a key of the old stack, which a dump holds beside the new one at its default."""


UNSET = object()
"""In a grid, a choice that leaves the setting as it would otherwise be."""


def _fill_unset(value: object, otherwise: object) -> object:
    """Returns the value, with `otherwise` for each UNSET choice if it is a grid."""
    grid = grid_in(value)
    if not grid:
        return value
    return {"grid_search": [otherwise if choice is UNSET else choice for choice in grid]}


def grid_in(value: Any) -> list[Any] | None:
    """Returns the choices of a `grid_search`, or None for any other value."""
    is_grid = isinstance(value, dict) and list(value) == ["grid_search"]
    return value["grid_search"] if is_grid and isinstance(value["grid_search"], list) else None


@dataclass
class Draft:
    algorithm: str
    notes: list[Note] = field(default_factory=list)
    carried: dict[str, Carried] = field(default_factory=dict)
    conflicts: dict[str, list[str]] = field(default_factory=dict)
    nulls: set[str] = field(default_factory=set)
    """The paths of settings that the file gives as null, which is also their default."""

    def setting(self, path: str) -> Setting | None:
        tables = (
            settings_of(self.algorithm),
            observations.SETTINGS,
            stopping.SETTINGS,
            checkpoints.SETTINGS,
        )
        return next((table[path] for table in tables if path in table), None)

    def value_of(self, path: str) -> Any:
        return self.carried[path].value if path in self.carried else None

    def note(self, key: str, message: str, level: Level = Level.CHANGED) -> None:
        if (note := Note(key, message, level)) not in self.notes:
            self.notes.append(note)

    def carry(
        self, key: str, path: str, value: object, *, rank: int = 0, exact: bool = True
    ) -> None:
        self.add(path, Carried(key, self._cleaned(key, path, value), rank, exact))

    def add(self, path: str, new: Carried) -> None:
        """Sets a path. If another key has set it, one gives way, or the two are a conflict."""
        old = self.carried.setdefault(path, new)
        if old.value == new.value:
            return
        loser, winner = sorted((old, new), key=lambda carried: carried.rank)
        if old.rank == new.rank:
            loser, winner = (old, new) if self._is_default(path, old.value) else (new, old)
            if (old.exact and new.exact) or not self._is_default(path, loser.value):
                both = f"{old.key} is {_shown(old.value)} and {new.key} is {_shown(new.value)}"
                self.conflicts[new.key] = [f"{both}, but both mean {path}. Keep one of them."]
                return
        self.carried[path] = replace(winner, value=_fill_unset(winner.value, loser.value))
        level = Level.MINOR if self._is_default(path, loser.value) else Level.CHANGED
        self.note(loser.key, f"{_shown(loser.value)} gives way to {winner.key}.", level)

    def settings(self) -> dict[str, Any]:
        """Returns every setting that the file gives, by path, whether or not it is a default."""
        given = {
            path: _fill_unset(carried.value, getattr(self.setting(path), "default", None))
            for path, carried in self.carried.items()
        }
        return dict.fromkeys(sorted(self.nulls)) | given

    def finish(self) -> dict[str, Any]:
        """Returns the spec, without most of the defaults. Raises SpecError on a conflict."""
        if self.conflicts:
            raise SpecError(self.conflicts)
        main = {*_ALWAYS_KEPT, *(f"training.{name}" for name in ALGORITHMS[self.algorithm].first)}
        values = {
            path: value
            for path, value in self.settings().items()
            if path in self.carried
            and (path in main or not self._is_default(path, self.value_of(path)))
        }
        order = {path: index for index, path in enumerate(settings_of(self.algorithm))}
        return spec_from(dict(sorted(values.items(), key=lambda item: order.get(item[0], -1))))

    def _is_default(self, path: str, value: object) -> bool:
        setting = self.setting(path)
        return setting is not None and setting.is_default(value)

    def _cleaned(self, key: str, path: str, value: object) -> object:
        setting = self.setting(path)
        if setting is None:
            return value
        if isinstance(value, str) and value.endswith(","):
            value = value.rstrip(", ")
            self.note(key, f"Read as {value}. With its comma, RLlib took it for text.")
        if str(value).lower() in ("infinity", "inf", ".inf"):
            self.note(key, "A spec's numbers are finite, so this is now 1e15.", Level.MINOR)
            value = 1e15
        try:
            return setting.kind.clean(value)
        except ValueError as error:
            self.note(key, f"Carried over to {path}, which will not take it. {error}", Level.ASKED)
            return value


def _shown(value: object) -> str:
    return yaml_io.write_inline(_fill_unset(value, None))[:80]
