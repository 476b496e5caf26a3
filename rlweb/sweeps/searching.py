"""Draws and prunes with Optuna.

A study is made anew from the rows each time, so a restart loses nothing.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from rlweb.sweeps.leaderboard import Standing, standings_of
from rlweb.sweeps.models import Sweep
from trainer.spec.sweeping import Axis

FACTOR = 3
RUNGS = (1 / FACTOR**2, 1 / FACTOR)
"""The points at which configurations are judged, as shares of the budget."""
_MAX_DRAWS = 5000


def _study(**parts: Any) -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna.create_study(direction="maximize", **parts)


def distribution_of(axis: Axis) -> Any:
    from optuna import distributions

    if not axis.is_range:  # By place, since a value may be a list.
        return distributions.CategoricalDistribution(range(len(axis.values)))
    low, high = axis.extremes
    if axis.kind == "randint":
        return distributions.IntDistribution(low, high)
    return distributions.FloatDistribution(low, high, log=axis.kind == "loguniform")


def params_of(standing: Standing, axes: Sequence[Axis]) -> dict[str, Any]:
    """Returns a configuration's values as Optuna takes them, by `distribution_of`."""
    own = {axis.name: standing.configuration.values.get(axis.name) for axis in axes}
    return {
        axis.name: own[axis.name] if axis.is_range else axis.values.index(own[axis.name])
        for axis in axes
    }


def study_of(best_first: Sequence[dict[str, Any]], space: dict[str, Any]) -> Any:
    """Returns a study of these params. TPE and the importances go only by the trials' order."""
    import optuna

    study = _study(sampler=optuna.samplers.RandomSampler())
    for place, params in enumerate(best_first):
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=-place))
    return study


def draw(sweep: Sweep, number: int) -> dict[str, Any]:
    """Returns the values of the sweep's configuration with this number, counted from 0."""
    plan = sweep.plan
    if plan.search == "grid":
        return next(itertools.islice(plan.grid(), number, None))
    import optuna

    seed = (sweep.seed + number) % 2**32
    space = {axis.name: distribution_of(axis) for axis in plan.axes}
    if plan.search == "random":
        random_trials = plan.configurations
    else:
        random_trials = min(10, max(plan.configurations // 3, 2))
    known = list(filter(is_judged, standings_of(sweep))) if plan.search == "tpe" else []
    study = study_of([params_of(standing, plan.axes) for standing in known], space)
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=seed)
    tried = [configuration.values for configuration in sweep.configurations.all()]
    random_sampler = optuna.samplers.RandomSampler(seed)
    for _ in range(_MAX_DRAWS):
        drawn = study.ask(space).params
        values = {
            axis.name: drawn[axis.name] if axis.is_range else axis.values[drawn[axis.name]]
            for axis in plan.axes
        }
        if values not in tried:  # On the same seeds, it would be the same runs again.
            break
        study.sampler = random_sampler
    return values


def is_judged(standing: Standing) -> bool:
    """Returns whether TPE and the importances may learn from a configuration.

    Failures and early stopping speak against a configuration. A person's stop does not.
    """
    if standing.configuration.is_pruned:
        return True
    if not standing.is_complete:
        return False
    return not standing.is_provisional if standing.scores else bool(standing.failed)


def should_prune(merits: Sequence[float]) -> bool:
    """Tells whether successive halving stops the last of those at a rung. Higher is better."""
    import optuna

    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=FACTOR)
    study = _study(pruner=pruner, sampler=optuna.samplers.RandomSampler())
    for merit in merits:
        trial = study.ask()
        trial.report(merit, 1)
        is_poor = trial.should_prune()
    return is_poor
