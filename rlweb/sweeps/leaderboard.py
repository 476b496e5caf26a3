"""Ranks a sweep's configurations, and says whether the lead is more than noise."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from rlweb.metrics import outcomes, verdict
from rlweb.metrics.outcomes import FAILED, Curve, Goal, Outcome
from rlweb.runs.models import Run, State
from rlweb.runs.selectors import scores
from rlweb.sweeps import selectors
from rlweb.sweeps.models import Configuration, Sweep, Trial
from trainer.spec.blocks import stopping


@dataclass(eq=False)
class Standing:
    configuration: Configuration
    runs: list[Run]
    curves: list[Curve]
    """One for each run."""
    counted: dict[Curve, Outcome]
    is_short: bool = False
    """No seed has come as far as the common step, so they count by their latest values."""
    has_short_window: bool = False
    """One of its scores is the mean of a window that is not full."""
    pairs_won: float | None = None
    """The share of pairs in which its seed beats another configuration's, if that ranks it."""
    rank: int | None = None
    merit: tuple[float, ...] = ()
    """What its rank goes by. Two that have the same are tied."""

    @property
    def scores(self) -> list[float]:
        return [value for value, _ in self.counted.values() if value is not None]

    @property
    def steps(self) -> list[float]:
        """Returns the env steps to the goal of each seed that reached it."""
        return [steps for _, steps in self.counted.values() if steps is not None]

    @property
    def failed(self) -> int:
        return len(self.counted) - len(self.scores)

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def mean_steps(self) -> float | None:
        return fmean(self.steps) if self.steps else None

    @property
    def standard_error(self) -> float | None:
        return _standard_error(self.scores)

    @property
    def steps_standard_error(self) -> float | None:
        return _standard_error(self.steps)

    @property
    def has_diverged(self) -> bool:
        return any(curve.has_diverged for curve in self.curves)

    @property
    def is_provisional(self) -> bool:
        """Returns whether it has scores, none of which is of a run that has finished."""
        scored = [curve for curve, outcome in self.counted.items() if outcome != FAILED]
        return bool(scored) and not any(curve.is_finished for curve in scored)

    @property
    def is_complete(self) -> bool:
        configuration = self.configuration
        return configuration.launched >= configuration.seeds and not any(
            run.is_live for run in self.runs
        )


def _standard_error(values: Sequence[float]) -> float | None:
    return float(np.std(values, ddof=1) / len(values) ** 0.5) if len(values) > 1 else None


@dataclass(frozen=True)
class Lead:
    sentence: str
    is_clear: bool = False
    within_noise: Sequence[Standing] = ()
    """Those that the seeds cannot tell from the first."""


@dataclass(frozen=True)
class Leaderboard:
    """The configurations on one environment."""

    env: str
    metric: str
    lower_is_better: bool
    axis: str
    step: float
    """Where the metric is read. It is infinite until a run has a value."""
    goal: Goal | None
    standings: list[Standing]
    """The best first."""
    is_by_last_result: bool = False
    """Its scores are what Tune last had of each trial, however far that had come."""

    @property
    def is_by_steps(self) -> bool:
        return any(standing.steps for standing in self.standings)

    @property
    def is_by_pairs(self) -> bool:
        return any(standing.pairs_won is not None for standing in self.standings)

    @property
    def ranked_by(self) -> str:
        by = "pairs of seeds won, each by " if self.is_by_pairs else ""
        if self.is_by_steps:
            return f"Ranked by {by}env steps to {self.goal}; fewer is better."
        where = "a common step"
        if self.is_by_last_result:
            where = "each trial's last result, as Tune ranks them"
        elif math.isfinite(self.step):
            where = outcomes.describe_step(self.step, self.axis)
        direction = "lower" if self.lower_is_better else "higher"
        unreached = f" No run has reached {self.goal}." if self.goal else ""
        return f"Ranked by {by}{self.metric} at {where}; {direction} is better.{unreached}"

    def lead(self) -> Lead:
        """Says whether the first configuration is clearly ahead of each of its rivals."""
        first, *rest = self.standings
        if first.rank is None:
            return Lead("No configuration has a score.")
        others = [
            standing for standing in rest if not standing.configuration.error or standing.runs
        ]
        rivals = [standing for standing in others if not standing.configuration.is_pruned]
        within_noise = [
            rival
            for rival in rivals
            if not verdict.is_clearly_better(
                first.curves, rival.curves, lower_is_better=self.lower_is_better
            )
        ]
        name = str(first.configuration)
        pruned = len(others) - len(rivals)
        if within_noise:
            more = f" and {len(within_noise) - 1:,} more" if len(within_noise) > 1 else ""
            sentences = [
                f"These seeds cannot tell {name} from {within_noise[0].configuration}{more}."
            ]
        elif rivals:
            is_over = all(standing.is_complete for standing in [first, *rivals])
            whom = rivals[0].configuration if len(rivals) == 1 else f"{len(rivals):,} others"
            sentences = [f"{name} is better than {whom}{'' if is_over else ' so far'}."]
        else:
            sentences = [f"There is nothing to compare {name} with."]
        if pruned:
            sentences.append(f"That leaves aside {pruned:,} stopped early.")
        sentences += [
            verdict.describe_failures(str(row.configuration), row.failed, len(row.runs))
            for row in [first, *(within_noise or rivals)[:1]]
            if row.failed
        ]
        return Lead(" ".join(sentences), bool(rivals) and not within_noise, within_noise)


def leaderboards_of(sweep: Sweep) -> list[Leaderboard]:
    """Returns one for each environment. A configuration that has no run is on the last."""
    configurations = selectors.runs_by_configuration(sweep)
    if sweep.tune and sweep.tune_settings.metric:  # Tune weighs all of its trials together.
        return [leaderboard_of(sweep, "", configurations)] if configurations else []
    last = max((runs[0].env for runs in configurations.values() if runs), default="")
    by_env: defaultdict[str, dict[Configuration, list[Run]]] = defaultdict(dict)
    for configuration, runs in configurations.items():
        by_env[runs[0].env if runs else last][configuration] = runs
    return [leaderboard_of(sweep, env, by_env[env]) for env in sorted(by_env)]


def standings_of(sweep: Sweep) -> list[Standing]:
    return [standing for board in leaderboards_of(sweep) for standing in board.standings]


def leaderboard_of(
    sweep: Sweep, env: str, configurations: dict[Configuration, list[Run]]
) -> Leaderboard:
    runs = [run for own in configurations.values() for run in own]
    tune = sweep.tune_settings if sweep.tune and sweep.tune_settings.metric else None
    metric = tune.metric if tune else selectors.metric_of(sweep, runs)
    is_lower = tune.lower_is_better if tune else sweep.plan.options.better == "lower"
    axis = _axis_of(sweep, runs, metric)
    seeds = [_seed_of(run, sweep) for run in runs]
    found = (
        _last_results(sweep, runs, seeds) if tune else outcomes.curves_of(runs, metric, axis, seeds)
    )
    curves = dict(zip(runs, found, strict=True))
    goal = outcomes.shared_goal(curves.values(), lower_is_better=is_lower)
    step = _common_step([curve for curve in curves.values() if curve.steps_to(goal) is None])
    standings = []
    for configuration, own in configurations.items():
        standing = Standing(configuration, own, [curves[run] for run in own], {})
        _count(standing, goal, step)
        standing.has_short_window = any(
            scores.short_window(run, metric) for run in own if curves[run] in standing.counted
        )
        standings.append(standing)
    ranked = _ranked(standings, is_lower)
    return Leaderboard(env, metric, is_lower, axis, step, goal, ranked, tune is not None)


def _seed_of(run: Run, sweep: Sweep) -> str:
    """Runs that share a seed count as one. A script's runs that have none are all independent."""
    return str(run.seed) if not sweep.tune or run.has_seed else f"run {run.pk}"


def _last_results(sweep: Sweep, runs: Sequence[Run], seeds: Sequence[str]) -> list[Curve]:
    """Returns a curve of one point for each of Tune's trials, or of none if it has no score."""
    trials = Trial.objects.filter(configuration__sweep=sweep).exclude(score=None)
    scores_by_run = {pk: [score] for pk, score in trials.values_list("run", "score")}
    return [
        Curve(
            np.ones(len(scores_by_run.get(run.pk, []))),
            np.array(scores_by_run.get(run.pk, [])),
            run.env,
            seed,
            is_finished=run.state == State.FINISHED,
            has_crashed=run.state == State.FAILED,
        )
        for run, seed in zip(runs, seeds, strict=True)
    ]


def _axis_of(sweep: Sweep, runs: Sequence[Run], metric: str) -> str:
    """Returns env steps where there is a goal, and otherwise the unit of the runs' budget."""
    goals = outcomes.goals_by_run(runs[:1]).values()
    if any(goal.metric == metric for own in goals for goal in own):
        return "env_steps"
    stop = sweep.spec.get("stop") or {}
    budget = next((name for name in stopping.BUDGETS if stop.get(name)), "env_steps")
    return stopping.CONDITIONS[budget].metric


def _common_step(curves: Sequence[Curve]) -> float:
    """Returns the step at which the runs are compared.

    Once a run has finished, those that are under way no longer move the step.
    """
    finished = outcomes.common_step(curves, enough=math.inf)
    if math.isfinite(finished):
        return finished
    longest = max((curve.end for curve in curves if not curve.has_failed), default=0)
    return outcomes.common_step(curves, enough=longest / 2)


def _count(standing: Standing, goal: Goal | None, step: float) -> None:
    """Gives the standing the outcomes of the runs that have failed, or have come far enough.

    A seed that is under way counts once it is slower than all of its fellows that reached the
    goal. Otherwise a configuration would be judged by its fastest seeds, which end first.
    """
    not_failed = [curve for curve in standing.curves if len(curve.x) and not curve.has_failed]
    steps = {curve: x for curve in not_failed if (x := curve.steps_to(goal)) is not None}
    enough = max(steps.values(), default=step)
    scored = [
        curve for curve in not_failed if curve in steps or curve.is_finished or curve.end >= enough
    ]
    standing.is_short = not scored
    for curve in scored or not_failed:
        value = curve.value_at(curve.end if curve in steps else step)
        standing.counted[curve] = Outcome(value, steps.get(curve))
    standing.counted |= {curve: FAILED for curve in standing.curves if curve.has_failed}


def _ranked(standings: Sequence[Standing], lower_is_better: bool) -> list[Standing]:
    """Returns the standings with their ranks, the best first.

    Only those that were scored at the same point are weighed against each other.

    Those short of the common step come later, then those stopped early, the earliest last.
    """
    tiers = defaultdict(list)
    for standing in standings:
        configuration = standing.configuration
        if standing.scores:
            tier = (
                (1, -len(configuration.rungs))
                if configuration.is_pruned
                else (0, int(standing.is_short))
            )
            tiers[tier].append(standing)
    ranked = []
    for tier in sorted(tiers):
        groups = [list(standing.counted.values()) for standing in tiers[tier]]
        merit = dict(zip(tiers[tier], merits(groups, lower_is_better), strict=True))
        for standing in tiers[tier]:
            standing.merit = (*tier, *merit[standing])
        if len(groups) > 1 and not _are_alike(groups):
            for standing in tiers[tier]:
                standing.pairs_won = merit[standing][0]
        ranked += sorted(tiers[tier], key=merit.__getitem__, reverse=True)
    for rank, standing in enumerate(ranked, start=1):
        standing.rank = rank
    unscored = [standing for standing in standings if not standing.scores]
    return ranked + sorted(unscored, key=lambda standing: bool(standing.failed))


def _are_alike(groups: Sequence[Sequence[Outcome]]) -> bool:
    """Tells whether a mean can stand for each: none failed, and all or none reached the goal."""
    all_outcomes = [outcome for group in groups for outcome in group]
    return (
        FAILED not in all_outcomes and len({outcome.steps is None for outcome in all_outcomes}) == 1
    )


def merits(groups: Sequence[Sequence[Outcome]], lower_is_better: bool) -> list[tuple[float, ...]]:
    """Returns a key for each group of seeds. Higher is better.

    It is their mean, if all seeds have the same kind of score. A failure or a missed goal has no
    number to average, so with any of those it is the share of pairs that the group's seeds win
    against the other groups'. Of two that win as many, the one with fewer failures is ahead.
    """
    sign = -1 if lower_is_better else 1
    if _are_alike(groups):
        return [
            (fmean(sign * (value or 0) if steps is None else -steps for value, steps in group),)
            for group in groups
        ]
    all_outcomes = [outcome for group in groups for outcome in group]
    ranks = iter(outcomes.ranks_of(all_outcomes, lower_is_better=lower_is_better))
    keys: list[tuple[float, ...]] = []
    for group in groups:
        own = len(group)
        others = len(all_outcomes) - len(group)
        wins = float(sum(next(ranks) for _ in group)) - own * (own + 1) / 2
        keys.append((wins / (own * others or 1), -group.count(FAILED) / own))
    return keys
