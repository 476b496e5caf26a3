"""Turns the result of `Algorithm.train()` into events."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, NamedTuple

import psutil

from trainer.algorithms.adapter import Adapter
from trainer.job.crashes import RESTARTS
from trainer.job.term_shares import TermShares
from trainer.report.agent_groups import without_excess_agents
from trainer.report.events import AgentRecord, EpisodeRecord, Episodes, Event, Iteration
from trainer.report.numbers import flatten_numbers
from trainer.spec.model import Spec
from trainer.spec.opponents import WIN_RATE, Payoffs, fixed_opponents, outcomes_against

EPISODES_KEY = "rlweb_episodes"
FILLING_KEY = "rlweb_filling"
"""The key under which a callback lists its windows that are not full, like `Iteration.filling`."""
_AGENT_ROWS_PER_EVENT = 2000
_MOST_WINDOWS = 500
"""Past this many windows, none is opened for an info, whose keys may be new in each episode."""
_NOT_METRICS = ("config", "pid", "done", FILLING_KEY)


class Part(NamedTuple):
    """One agent's part in an episode. `joined` and `left` are env steps since the reset.

    Checkpoints pickle this class and `Finished` by name, among RLlib's metrics.
    """

    agent: str
    module: str
    total_return: float
    steps: int
    joined: int | None = None
    left: int | None = None
    info: dict[str, float] = {}  # noqa: RUF012  (never changed in place)
    terms: dict[str, float] = {}  # noqa: RUF012
    """The sum of each term of its reward, if its infos have terms."""


@dataclass(frozen=True)
class Finished:
    """An episode on its way from its env runner, inside RLlib's metrics."""

    id: str
    ended_at: float
    length: int
    truncated: bool
    parts: list[Part]
    runner: str = ""
    serial: int = 0
    """The episode's number among those of its runner, or 0 if that is not a remote one."""

    @property
    def total_return(self) -> float:
        return sum(part.total_return for part in self.parts)


@dataclass(frozen=True)
class Progress:
    """The counts and windows that a resumed job carries on from."""

    env_steps: int = 0
    wall_time: float = 0.0
    windows: dict[str, list[float]] = field(default_factory=dict)
    episodes_lost: int = 0
    runner_restarts: float = 0
    pipeline: dict[str, float] = field(default_factory=dict)
    payoffs: dict[str, Any] = field(default_factory=dict)
    steps_ahead: int = 0
    """The run's env steps less the Algorithm's, which a script may restore from elsewhere."""
    terms: dict[str, Any] = field(default_factory=dict)


class Results:
    """Makes each iteration's events, with means over a window of the latest episodes.

    RLlib empties its own windows at each iteration, and averages its runners' means unweighted.
    """

    def __init__(
        self,
        window: int,
        evaluation_interval: int | None,
        algorithm: Adapter,
        earlier: Progress | None = None,
        spec: Spec | None = None,
    ) -> None:
        """With no spec, as in someone's own script, no module is known to be a fixed opponent."""
        self._algorithm, self._window = algorithm, window
        self._earlier = earlier = earlier or Progress()
        self.env_steps, self._steps_ahead = earlier.env_steps, earlier.steps_ahead
        self._began = time.monotonic() - earlier.wall_time
        self._wall_time = earlier.wall_time
        self._restarts = earlier.runner_restarts
        self._played: Counter[str] = Counter()
        self._received = 0
        self.evaluation_interval = evaluation_interval
        self._evaluated: set[str] = set()
        self._agents: set[str] = set()
        self._windows: defaultdict[str, deque[float]] = defaultdict(partial(deque, maxlen=window))
        for name, values in earlier.windows.items():
            self._windows[name].extend(values)
        self._payoffs = Payoffs(**earlier.payoffs)
        self._terms = TermShares(window, earlier.terms)
        self._is_a_scripts = spec is None
        self._is_self_play = bool(spec and spec.self_play)
        opponents = set(fixed_opponents(spec)) if spec else set()
        self._lineup = (spec.referee, set(spec.trained), opponents) if spec and opponents else None

    @property
    def progress(self) -> Progress:
        windows = {name: list(values) for name, values in self._windows.items()}
        counts = (self.env_steps, self._wall_time, windows, self._lost, self._restarts)
        return Progress(
            *counts,
            payoffs=asdict(self._payoffs),
            steps_ahead=self._steps_ahead,
            terms=self._terms.state,
        )

    @property
    def _lost(self) -> int:
        """The number of episodes that remote runners finished and that never arrived here."""
        return self._earlier.episodes_lost + self._played.total() - self._received

    def events(self, result: dict[str, Any], reported: Iterable[Finished] = ()) -> list[Event]:
        """Returns the iteration's episodes and its metrics, as events.

        The episodes in `reported` count toward the means, but have been sent already.
        """
        iteration = result["training_iteration"]
        if not self.evaluation_interval or iteration % self.evaluation_interval:
            # RLlib repeats the latest evaluation in the result of the iteration after it.
            evaluation = result.pop("evaluation", {})
            result["evaluation"] = {
                key: value for key, value in evaluation.items() if "offline" in key
            }
        played = finished_in(result)
        evaluated = finished_in(result.get("evaluation", {}))
        evaluated = [episode for episode in evaluated if episode.id not in self._evaluated]
        if evaluated:
            self._evaluated = {episode.id for episode in evaluated}

        steps_before, time_before = self.env_steps, self._wall_time
        numbers = flatten_numbers(
            {key: value for key, value in result.items() if key not in _NOT_METRICS}
        )
        logged = {name: value for name, value in numbers if not name.endswith(EPISODES_KEY)}
        sampled = logged.get(self._algorithm.steps_metric, math.nan)
        if math.isfinite(sampled):  # A run's count never goes back.
            self._steps_ahead = max(self._steps_ahead, steps_before - int(sampled))
            self.env_steps = int(sampled) + self._steps_ahead
        self._wall_time = time.monotonic() - self._began
        gained = self.env_steps - steps_before

        metrics = self._means([*(evaluated if self._algorithm.offline else played), *reported])
        filling = self._filling() | result.get(FILLING_KEY, {})
        if self._is_a_scripts and "return_mean" not in metrics:
            metrics = _rllibs_means(logged)
            filling = {name: count for name, count in filling.items() if name not in metrics}
        if evaluated:
            metrics["evaluation_return_mean"] = _mean(
                [episode.total_return for episode in evaluated]
            )
        metrics["env_steps_per_second"] = gained / (self._wall_time - time_before)
        metrics["memory_mb"] = memory_mb()
        metrics.update(without_excess_agents(logged, self._agents))
        for episode in played:
            if episode.serial:
                self._played[episode.runner] = max(self._played[episode.runner], episode.serial)
                self._received += 1
        if self._lost > 0:
            metrics["episodes_lost"] = self._lost
        if RESTARTS in metrics:
            self._restarts = metrics[RESTARTS] = metrics[RESTARTS] + self._earlier.runner_restarts

        records = [
            record_of(episode, steps_before + gained * (index + 1) // len(played), evaluation=False)
            for index, episode in enumerate(played)
        ]
        records += [record_of(episode, self.env_steps, evaluation=True) for episode in evaluated]
        return [
            *(Episodes(iteration=iteration, episodes=group) for group in in_events(records)),
            Iteration(
                iteration=iteration,
                env_steps=self.env_steps,
                wall_time=self._wall_time,
                metrics=metrics,
                filling=filling,
                is_zero_sum=self._is_self_play or self._payoffs.is_zero_sum,
            ),
        ]

    def _filling(self) -> dict[str, tuple[int, int]]:
        """Returns the count and the size of each window that is not yet full."""
        counts = {"return_mean": 0} | {name: len(window) for name, window in self._windows.items()}
        counts |= self._terms.counts
        return {
            name: (count, self._window) for name, count in counts.items() if count < self._window
        }

    def _means(self, played: list[Finished]) -> dict[str, float]:
        """Adds the episodes to the windows, and returns the mean of each window."""
        for episode in played:
            self._windows["return_mean"].append(episode.total_return)
            self._windows["length_mean"].append(episode.length)
            by_module, by_info = defaultdict(list), defaultdict(list)
            for part in episode.parts:
                by_module[part.module].append(part.total_return)
                for name, value in part.info.items():
                    by_info[f"info_mean/{name}"].append(value)
            for name, values in by_info.items():
                if name in self._windows or len(self._windows) < _MOST_WINDOWS:
                    self._windows[name].append(_mean(values))
            if list(by_module) != ["default_policy"]:
                for module, returns in by_module.items():
                    self._windows[f"module_return_mean/{module}"].append(_mean(returns))
            self._terms.add(episode.parts)
            self._payoffs.add([part.total_return for part in episode.parts])
            if self._lineup:
                referee, learners, opponents = self._lineup
                # One entry for the episode, or a single one of many teams would fill the window.
                if outcomes := outcomes_against(referee, episode.parts, learners, opponents):
                    self._windows[WIN_RATE].append(outcomes.count(1) / len(outcomes))
        means = {name: _mean(window) for name, window in self._windows.items()}
        return means | self._terms.metrics()


def _rllibs_means(logged: Mapping[str, float]) -> dict[str, float]:
    """Returns RLlib's own means, for an Algorithm whose episodes cannot be recorded."""
    names = {"return_mean": "episode_return_mean", "length_mean": "episode_len_mean"}
    means = {ours: logged.get(f"env_runners/{theirs}", math.nan) for ours, theirs in names.items()}
    return {name: mean for name, mean in means.items() if math.isfinite(mean)}


def memory_mb() -> float:
    return psutil.Process().memory_info().rss / 2**20


def _mean(values: deque[float] | list[float]) -> float:
    return sum(values) / len(values)


def finished_in(result: Mapping[str, Any]) -> list[Finished]:
    """Returns the episodes in a result, in the order in which they ended.

    RLlib gives a list, or the bare item if there is one, or NaN if there is none.
    """
    logged = result.get("env_runners", {}).get(EPISODES_KEY, [])
    items = logged if isinstance(logged, list) else [logged]
    episodes = [item for item in items if isinstance(item, Finished)]
    return sorted(episodes, key=lambda episode: episode.ended_at)


def record_of(episode: Finished, env_steps: int, *, evaluation: bool) -> EpisodeRecord:
    return EpisodeRecord(
        env_steps=env_steps,
        length=episode.length,
        total_return=episode.total_return,
        evaluation=evaluation,
        truncated=episode.truncated,
        agents=[AgentRecord(**part._asdict()) for part in episode.parts],
    )


def in_events(records: Iterable[EpisodeRecord]) -> Iterator[list[EpisodeRecord]]:
    """Yields the records in groups so small that no event nears the server's limit on a request."""
    group: list[EpisodeRecord] = []
    rows = 0
    for record in records:
        group.append(record)
        rows += sum(1 + len(agent.info) // 4 for agent in record.agents)
        if rows >= _AGENT_ROWS_PER_EVENT:
            yield group
            group, rows = [], 0
    if group:
        yield group
