"""Which of a sweep's settings mattered, by Optuna's PED-ANOVA.

It asks how far the best third of the configurations differ from all of them in each setting. So it
needs only the leaderboard's order, in which failures and early stopping have their places too.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from rlweb.sweeps import searching
from rlweb.sweeps.leaderboard import Leaderboard, Standing
from rlweb.sweeps.models import Sweep
from rlweb.sweeps.tune_trials import axes_of
from trainer.spec.sweeping import Axis

FEWEST = 6
"""With fewer configurations, no figure is given."""
ENOUGH_PER_SETTING = 10


@dataclass(frozen=True)
class Share:
    setting: str
    share: float
    is_beyond_chance: bool


@dataclass(frozen=True)
class Importance:
    sentence: str
    shares: Sequence[Share] = ()
    """The largest first. They add up to 1."""


def importances_of(sweep: Sweep, boards: list[Leaderboard]) -> list[tuple[Leaderboard, Importance]]:
    """Returns none for a scheduler that changes its trials, whose values then decide nothing."""
    if not sweep.tune:
        axes = sweep.plan.axes
    elif sweep.tune_settings.changes_trials:
        return []
    else:
        axes = axes_of(standing.configuration for board in boards for standing in board.standings)
    return [(board, found) for board in boards if (found := _importance_of(board, axes))]


def _importance_of(board: Leaderboard, axes: Sequence[Axis]) -> Importance | None:
    """Returns None unless the leaderboard's configurations differ in two settings or more."""
    varied = [axis for axis in axes if _varies(axis, board.standings)]
    if len(varied) < 2:
        return None
    judged = list(filter(searching.is_judged, board.standings))
    varied = [axis for axis in varied if _varies(axis, judged)]
    if len(judged) < FEWEST:
        return Importance(
            f"Too few configurations to tell: {len(judged)} judged, and it takes at least {FEWEST}."
        )
    if not (best := _count_of_best(judged)):
        return Importance("All configurations did alike, so no setting mattered.")
    shares = _shares(
        tuple((axis.name, searching.distribution_of(axis)) for axis in varied),
        tuple(tuple(searching.params_of(standing, varied).values()) for standing in judged),
        best,
    )
    return Importance(_describe(shares, len(judged)), shares)


def _varies(axis: Axis, standings: Sequence[Standing]) -> bool:
    values = [standing.configuration.values.get(axis.name) for standing in standings]
    return any(value != values[0] for value in values)


def _count_of_best(standings: Sequence[Standing]) -> int:
    """Returns the count nearest to a third that splits no tie, or 0 if all are tied.

    Tied configurations stand in the order of the grid, which would pass for an effect.
    """
    pairs = enumerate(itertools.pairwise(standings), start=1)
    cuts = [count for count, (above, below) in pairs if above.merit != below.merit]
    return min(cuts, key=lambda count: abs(count - len(standings) / 3), default=0)


@lru_cache(maxsize=64)
def _shares(
    distributions: tuple[tuple[str, Any], ...], rows: tuple[tuple[float, ...], ...], best: int
) -> list[Share]:
    """Returns the settings' shares. `rows` has each configuration's params, the best first."""
    import optuna

    space = dict(distributions)
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(
        target_quantile=(best - 0.5) / len(rows)
    )

    def importances(order: Any) -> dict[str, float]:
        study = searching.study_of([dict(zip(space, rows[i], strict=True)) for i in order], space)
        return evaluator.evaluate(study)

    found = importances(range(len(rows)))
    # A permutation test at the 5% level, of all settings together. Shuffling a large sweep is
    # slow, and its effects are seldom borderline, so it gets fewer shuffles.
    tail = min(max(100 // len(rows), 2), 10)
    rng = np.random.default_rng(0)
    shuffled = (rng.permutation(len(rows)) for _ in range(20 * tail - 1))
    by_chance = sorted(max(importances(order).values()) for order in shuffled)
    bar = by_chance[-tail] * (1 + 1e-9)  # The same best third may differ in the last digit.
    total = sum(found.values()) or 1
    return [Share(name, value / total, value > bar) for name, value in found.items()]


def _describe(shares: Sequence[Share], configurations: int) -> str:
    names = [share.setting.rpartition(".")[2] for share in shares if share.is_beyond_chance]
    sentence = "No setting stands out from chance."
    if names:
        sentence = f"{' and '.join(names)} mattered."
    if configurations < ENOUGH_PER_SETTING * len(shares) and len(names) < len(shares):
        which = "any other" if names else "any"
        sentence += f" {configurations} configurations are too few to rule out {which}."
    return sentence
