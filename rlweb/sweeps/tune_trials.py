"""What the page of a Tune experiment's sweep reads from its trials, in place of a plan."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rlweb.runs.indexing import number_of, text_of
from rlweb.runs.models import Run
from rlweb.sweeps import selectors
from rlweb.sweeps.models import Configuration, Sweep, Trial
from trainer.spec.sweeping import Axis, label_of

_MOST_TICKS = 5
"""A setting with more numbers than this is drawn on a scale, and not as a list."""


def axes_of(configurations: Iterable[Configuration]) -> list[Axis]:
    """Returns an axis for each value that Tune chose. A trial that lacks one counts as None."""
    drawn = [configuration.values for configuration in configurations]
    names = dict.fromkeys(name for values in drawn for name in values)
    return [_axis(name, [values.get(name) for values in drawn]) for name in names]


def _axis(name: str, values: list[Any]) -> Axis:
    distinct = [value for index, value in enumerate(values) if value not in values[:index]]
    if not _are_numbers(distinct):
        return Axis((name,), "choice", distinct)
    if len(distinct) <= _MOST_TICKS and all(float(f"{value:.4g}") == value for value in distinct):
        return Axis((name,), "choice", sorted(distinct))
    kind = "loguniform" if _spans_magnitudes(distinct) else "uniform"
    return Axis((name,), kind, [min(distinct), max(distinct)])


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(number_of(value) is not None for value in values)


def _spans_magnitudes(numbers: list[float]) -> bool:
    return 0 < 20 * min(numbers) < max(numbers)


@dataclass(frozen=True)
class Copy:
    """A trial was given another's weights, and values derived from that one's."""

    run: Run
    source: Run | None
    """It is None once that run has been deleted."""
    iteration: int
    env_steps: int
    label: str
    """Its values from then on."""


@dataclass(frozen=True)
class History:
    """How a scheduler, such as population-based training, has changed the trials."""

    charts: list[dict[str, Any]]
    """One for each setting, with a line for each trial."""
    copies: list[Copy]
    """The latest first."""


def history_of(sweep: Sweep) -> History:
    trials = list(selectors.trials_in(sweep))
    runs = {trial.run_id: trial.run for trial in trials}
    stages = [(trial.run, stage) for trial in trials for stage in trial.stages]
    copies = [
        Copy(
            run,
            runs.get(stage["copied_from"]),
            stage["iteration"],
            stage["env_steps"],
            label_of(stage["values"]),
        )
        for run, stage in stages
        if stage["copied_from"]
    ]
    names = dict.fromkeys(name for _, stage in stages for name in stage["values"])
    return History(
        [_chart(name, trials) for name in names],
        sorted(copies, key=lambda copy: -copy.env_steps),
    )


def _chart(name: str, trials: list[Trial]) -> dict[str, Any]:
    values = [stage["values"].get(name) for trial in trials for stage in trial.stages]
    is_numeric = _are_numbers(values)
    lines = []
    for trial in trials:
        held = [stage["values"].get(name) for stage in trial.stages]
        sources = [stage["copied_from"] for stage in trial.stages]
        lines.append(
            {
                "name": f"run {trial.run_id}",
                "x": [*(stage["env_steps"] for stage in trial.stages), trial.run.env_steps],
                "y": [value if is_numeric else text_of(value) for value in [*held, *held[-1:]]],
                "copied": [f"copied from run {pk}" if pk else "" for pk in [*sources, None]],
            }
        )
    scale = "category" if not is_numeric else "log" if _spans_magnitudes(values) else "linear"
    return {"name": name, "scale": scale, "lines": lines}
