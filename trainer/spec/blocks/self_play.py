"""A spec's `self_play`."""

from dataclasses import dataclass

from trainer.spec.fields.catalog import Setting
from trainer.spec.fields.value_types import Choice, Kind, ModuleName, Nullable, Number

MAIN, AGAINST = "self_play.module", "self_play.against"
SNAPSHOTS = "self_play/snapshots"
"""The metric that counts them."""


@dataclass(frozen=True)
class SelfPlay:
    module: str = ""
    against: str = ""
    threshold: float = 0.6
    games: int = 200
    max_snapshots: int = 10
    draw: str = "uniform"

    @property
    def snapshots(self) -> list[str]:
        """Each is a module from the start, and is given its weights when it joins the pool."""
        return [f"{self.module}_v{number + 1}" for number in range(self.max_snapshots)]


def _setting(name: str, kind: Kind, text: str) -> tuple[str, Setting]:
    path = f"self_play.{name}"
    default = getattr(SelfPlay, name) or None
    return path, Setting(path, kind, default, text, first=path == MAIN)


SETTINGS = dict(
    (
        _setting(
            "module",
            Nullable(ModuleName()),
            "The module that learns by playing frozen copies of itself.",
        ),
        _setting(
            "against",
            Nullable(ModuleName()),
            "Its first opponent, such as a random module. "
            "Wherever the mapping rules give this one, a member of the pool plays.",
        ),
        _setting(
            "threshold",
            Number(0, 1),
            "A snapshot joins the pool once the win rate is above this. A draw is no win.",
        ),
        _setting(
            "games",
            Number(1, 100_000, whole=True),
            "The win rate is over this many of the latest episodes, all since the last snapshot.",
        ),
        _setting(
            "max_snapshots",
            Number(1, 200, whole=True),
            "The pool is then full. Each takes a network's memory from the start.",
        ),
        _setting(
            "draw",
            Choice(("uniform", "hardest")),
            "With hardest, an opponent is drawn more often the worse the module does against it.",
        ),
    )
)
