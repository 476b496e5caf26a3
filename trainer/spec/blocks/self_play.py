"""A spec's `self_play`."""

from dataclasses import dataclass

from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import Choice, ModuleName, Nullable, Number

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
        """The snapshots' names. Each is a module from the start, and gets its weights later."""
        return [f"{self.module}_v{number + 1}" for number in range(self.max_snapshots)]


SETTINGS = by_path(
    Setting(
        MAIN,
        Nullable(ModuleName()),
        None,
        "The module that learns by playing frozen copies of itself.",
        first=True,
    ),
    Setting(
        AGAINST,
        Nullable(ModuleName()),
        None,
        "Its first opponent, such as a random module. "
        "Wherever the mapping rules give this one, a member of the pool plays.",
    ),
    Setting(
        "self_play.threshold",
        Number(0, 1),
        SelfPlay.threshold,
        "A snapshot joins the pool once the win rate is above this. Draws are not wins.",
    ),
    Setting(
        "self_play.games",
        Number(1, 100_000, whole=True),
        SelfPlay.games,
        "The win rate is over this many of the latest episodes, all since the last snapshot.",
    ),
    Setting(
        "self_play.max_snapshots",
        Number(1, 200, whole=True),
        SelfPlay.max_snapshots,
        "The pool's size. Memory for every snapshot is allocated from the start.",
    ),
    Setting(
        "self_play.draw",
        Choice(("uniform", "hardest")),
        SelfPlay.draw,
        "With hardest, an opponent is drawn more often the worse the module does against it.",
    ),
)
