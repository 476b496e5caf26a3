"""Optuna's part. A study is made anew from the rows each time, so a restart loses nothing."""

import itertools
from collections.abc import Sequence
from typing import Any

from rlweb.sweeps.models import Configuration, Sweep
from rlweb.sweeps.selectors import standings_of
from trainer.spec.sweeping import Axis

FACTOR = 3
RUNGS = (1 / FACTOR**2, 1 / FACTOR)
"""As shares of the budget."""
_MOST_DRAWS = 5000


def _study(sweep: Sweep, **parts: Any) -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    direction: Any = "maximize" if sweep.plan.options.better == "higher" else "minimize"
    return optuna.create_study(direction=direction, **parts)


def _distribution(axis: Axis) -> Any:
    from optuna import distributions

    if not axis.is_range:  # By place, since a value may be a list.
        return distributions.CategoricalDistribution(range(len(axis.values)))
    low, high = axis.extremes
    if axis.kind == "randint":
        return distributions.IntDistribution(low, high)
    return distributions.FloatDistribution(low, high, log=axis.kind == "loguniform")


def draw(sweep: Sweep, number: int) -> dict[str, Any]:
    """The values of its configuration with that number, from 0."""
    plan = sweep.plan
    if plan.search == "grid":
        return next(itertools.islice(plan.grid(), number, None))
    import optuna

    seed, space = (
        (sweep.seed + number) % 2**32,
        {axis.name: _distribution(axis) for axis in plan.axes},
    )
    at_random = (
        plan.configurations
        if plan.search == "random"
        else min(10, max(plan.configurations // 3, 2))
    )
    study = _study(sweep, sampler=optuna.samplers.TPESampler(n_startup_trials=at_random, seed=seed))
    for each in standings_of(sweep) if plan.search == "tpe" else ():
        own = each.configuration
        if own.is_pruned or (each.is_complete and each.mean is not None):
            params = {
                a.name: own.values[a.name] if a.is_range else a.values.index(own.values[a.name])
                for a in plan.axes
            }
            pruned = {
                "state": optuna.trial.TrialState.PRUNED,
                "intermediate_values": dict(enumerate(own.rungs)),
            }
            outcome: Any = pruned if own.is_pruned else {"value": each.mean}
            study.add_trial(
                optuna.trial.create_trial(params=params, distributions=space, **outcome)
            )
    tried = [each.values for each in sweep.configurations.all()]
    by_chance = optuna.samplers.RandomSampler(seed)
    for _ in range(_MOST_DRAWS):
        drawn = study.ask(space).params
        values = {
            a.name: drawn[a.name] if a.is_range else a.values[drawn[a.name]] for a in plan.axes
        }
        if values not in tried:  # On the same seeds, it would be the same runs again.
            break
        study.sampler = by_chance
    return values


def should_prune(sweep: Sweep, asking: Configuration, others: Sequence[Configuration]) -> bool:
    """By successive halving, at the latest rung that `asking` has reached."""
    import optuna

    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=FACTOR)
    study, rung = (
        _study(sweep, pruner=pruner, sampler=optuna.samplers.RandomSampler()),
        len(asking.rungs) - 1,
    )
    for each in [*(each for each in others if len(each.rungs) > rung), asking]:
        (trial := study.ask()).report(each.rungs[rung], 1)
        is_poor = trial.should_prune()
    return is_poor
