"""Turns a log's numbers into iterations, with returns and steps under rlweb's names."""

import bisect
import math
from collections import deque
from collections.abc import Iterator

from rlweb.imports.event_logs.reading import Contents, Point
from rlweb.runs.selectors.scores import RETURN
from trainer.report.events import Iteration
from trainer.report.metric_names import env_steps_in, means_in

SB3_RETURN = "rollout/ep_rew_mean"
CLEANRL_RETURN = "charts/episodic_return"
WINDOW = 100
"""Episodes in a mean, as in rlweb's runs and Stable-Baselines3's by default."""
_SB3_LENGTH = "rollout/ep_len_mean"
_TUNE = "ray/tune/"
_MEANS = {
    SB3_RETURN: RETURN,
    _SB3_LENGTH: "length_mean",
    "eval/mean_reward": "evaluation_return_mean",
}
_OF_EACH_EPISODE = {CLEANRL_RETURN: RETURN, "charts/episodic_length": "length_mean"}
_NO_RETURN = (
    f"It has neither {SB3_RETURN} nor {CLEANRL_RETURN}, so return_mean is empty. "
    "Stable-Baselines3 logs returns only from an environment with a Monitor."
)


def iterations_of(contents: Contents) -> list[Iteration]:
    """Returns an iteration for each step at which something was logged.

    Where training went back to an earlier step, their numbers go back too, as a restored trial's.
    """
    results: list[Iteration] = []
    in_force: list[Iteration] = []
    leading_tag = _leading_tag_of(contents)
    for stretch in _stretches(contents, leading_tag):
        start = stretch[0].step if results else 0
        if results:
            contents.notes.append(
                f"Its steps go back from {in_force[-1].env_steps:,} to {start:,}, so the points "
                "between are superseded. If these are two runs, give each a folder of its own."
            )
        del in_force[bisect.bisect_left(in_force, start, key=lambda result: result.env_steps) :]
        windows = _Windows(in_force)
        rows = list(_rows(stretch))
        for row, reached_at in zip(rows, _seconds_of(rows, leading_tag), strict=True):
            seconds = max(reached_at, results[-1].wall_time if results else 0)
            result = _iteration(len(in_force) + 1, row, start, seconds)
            windows.add_means_to(result)
            in_force.append(result)
            results.append(result)
    if not any(RETURN in result.metrics for result in results):
        contents.notes.append(_NO_RETURN)
    return results


def _leading_tag_of(contents: Contents) -> str:
    """Returns the tag whose steps are training's: the return, or else the first.

    Other tags may have a count of their own, as CleanRL's last evaluation has.
    """
    known = (tag for tag in (RETURN, SB3_RETURN, CLEANRL_RETURN) if tag in contents.tags)
    return next(known, next(filter(None, contents.points_by_file))[0].tag)


def _stretches(contents: Contents, leading_tag: str) -> list[list[Point]]:
    """Splits the points wherever the leading tag's steps go back.

    A file that goes back does so from its beginning.
    """
    stretches: list[list[Point]] = [[]]
    latest = -1
    for points in contents.points_by_file:
        pending: list[Point] = []
        for point in points:
            pending.append(point)
            if point.tag == leading_tag:
                if point.step < latest:
                    stretches.append(_split_off(pending, latest, stretches[-1]))
                else:
                    stretches[-1] += pending
                pending, latest = [], point.step
        stretches[-1] += pending
    return stretches


def _split_off(pending: list[Point], latest: int, earlier: list[Point]) -> list[Point]:
    """Returns the points from the first that lies before `latest`. The rest go to `earlier`."""
    first = next(index for index, point in enumerate(pending) if point.step < latest)
    earlier += pending[:first]
    return pending[first:]


def _rows(points: list[Point]) -> Iterator[list[Point]]:
    """Yields the points of each step. Two episodes that end at one step get a row each."""
    row: dict[str, Point] = {}
    step = None
    for point in sorted(points, key=lambda point: point.step):
        if row and (point.step != step or point.tag in row):
            yield list(row.values())
            row = {}
        row[point.tag], step = point, point.step
    yield list(row.values())


def _seconds_of(rows: list[list[Point]], leading_tag: str) -> list[float]:
    """Returns when each row's step was reached, which is no later than the leading tag's next.

    A last evaluation, or the metrics of `add_hparams`, are written at the end under step 0.
    """
    seconds = []
    latest = math.inf
    for row in reversed(rows):
        latest = next((point.seconds for point in row if point.tag == leading_tag), latest)
        seconds.append(min(latest, max(point.seconds for point in row)))
    return seconds[::-1]


def _iteration(number: int, row: list[Point], least_steps: int, seconds: float) -> Iteration:
    logged = {point.tag.removeprefix(_TUNE): point.value for point in row}
    means = {name: logged[tag] for tag, name in _MEANS.items() if tag in logged}
    steps = row[0].step
    if row[0].tag.startswith(_TUNE):  # On the new API stack, Tune's step is the iteration.
        means, steps = means_in(logged), env_steps_in(logged) or steps
    return Iteration(
        iteration=number,
        env_steps=max(steps, least_steps),
        wall_time=seconds,
        metrics=means | logged,
        filling=_short_windows_of_sb3(logged, steps),
    )


def _short_windows_of_sb3(logged: dict[str, float], steps: int) -> dict[str, tuple[int, int]]:
    """It logs no count of episodes, but its steps are too few to hold more than this many."""
    length = logged.get(_SB3_LENGTH, 0)
    if not (length > 0 and steps < WINDOW * length < math.inf):
        return {}
    return dict.fromkeys((RETURN, "length_mean"), (max(int(steps / length), 1), WINDOW))


class _Windows:
    """The latest episodes' returns and lengths, where a log has those and no means."""

    def __init__(self, earlier: list[Iteration]) -> None:
        self._values = {
            tag: deque((result.metrics[tag] for result in earlier if tag in result.metrics), WINDOW)
            for tag in _OF_EACH_EPISODE
        }

    def add_means_to(self, result: Iteration) -> None:
        for tag, name in _OF_EACH_EPISODE.items():
            if tag in result.metrics and name not in result.metrics:
                values = self._values[tag]
                values.append(result.metrics[tag])
                result.metrics[name] = sum(values) / len(values)
            if 0 < len(self._values[tag]) < WINDOW:
                result.filling[name] = (len(self._values[tag]), WINDOW)
