"""A run, and several runs together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, overload

from trainer.client import frames, waiting
from trainer.client.checkpoints import Checkpoint
from trainer.client.errors import Error
from trainer.client.launched import Logging
from trainer.client.policies import Policy
from trainer.client.server import PAGE_SIZE, Query, Server
from trainer.client.stored import Media
from trainer.client.text import printable

if TYPE_CHECKING:
    import pandas as pd

_IDS_PER_REQUEST = 200
_MAX_COMPARED = 500
_COLUMNS = (
    *("name", "state", "algorithm", "env", "seed", "iteration", "env_steps", "wall_time"),
    *("return_mean", "best_return", "win_rate", "tags", "project", "created_at"),
)


class Run(Logging):
    kind = "run"
    algorithm: str
    env: str
    seed: int
    iteration: int
    env_steps: int
    wall_time: float
    return_mean: float | None
    best_return: float | None
    win_rate: float | None
    tags: list[str]
    notes: str

    def metrics(self, *names: str) -> pd.DataFrame:
        """Returns a row for every iteration, with all metrics or the named ones."""
        return Runs([self]).metrics(*names).drop(columns="run")

    def episodes(self, **filters: Any) -> pd.DataFrame:
        """Returns a row for each agent of each episode. The filters are the explorer's."""
        return self._table("episodes", filters)

    def settings(self) -> pd.Series:
        """Returns the values that it trains with, defaults included, by path."""
        return Runs([self]).settings().iloc[0]

    def media(self, name: str | None = None, **filters: Any) -> list[Media]:
        """Returns what it has logged, oldest first. Filters include `kind` and `iteration`."""
        listed = self._server.call("GET", f"{self._route}/media", query={"name": name, **filters})
        return [Media(self._server, data) for data in listed]

    def stop(self, *, force: bool = False) -> Run:
        """Asks it to end its iteration and save a checkpoint, or with `force` to end at once."""
        return self._act("stop", {"force": force})

    def resume(
        self, stop: Mapping[str, Any] | None = None, *, checkpoint: Checkpoint | int | None = None
    ) -> Run:
        """Trains on from the latest checkpoint, or another. `stop` replaces its stop conditions."""
        options: dict[str, Any] = {} if stop is None else {"stop": dict(stop)}
        if checkpoint is not None:
            options["checkpoint"] = getattr(checkpoint, "id", checkpoint)
        return self._act("resume", options)

    def checkpoints(self) -> list[Checkpoint]:
        """Returns those that are kept, oldest first."""
        listed = self._server.each(f"{self._route}/checkpoints")
        return [Checkpoint(self._server, data) for data in listed]

    def checkpoint(self, which: Literal["latest", "best"] = "latest") -> Checkpoint:
        """Returns the latest checkpoint, or the best by the metric that ranks this run's."""
        if which not in ("latest", "best"):
            raise ValueError(f'Expected "latest" or "best", and not {which!r}.')
        current = [saved for saved in self.checkpoints() if not saved.superseded]
        if not current:
            raise Error(f"{self._title} has no checkpoint.")
        if which == "latest":
            return current[-1]
        for saved in current:
            if saved.rank == 1:
                return saved
        raise Error(
            f"No checkpoint of run {self.id} is ranked, since none has a score over a full window "
            "of episodes. Take the latest."
        )

    def policy(self, module: str = "") -> Policy:
        """Returns the policy of its latest checkpoint."""
        return self.checkpoint().policy(module)

    def _table(self, name: str, query: Query) -> pd.DataFrame:
        content = self._server.read(f"{self._route}/{name}", {**query, "format": "parquet"})
        return frames.from_parquet(content)

    def _watch(self, show: waiting.Show, timeout: float | None) -> None:
        for data in waiting.polled(self._server, self._route, show, timeout):
            self._take(data)
            has_begun = self.state not in ("queued", "starting")
            percent = 100 if self.state == "finished" else data["percent_done"]
            show(self.state, self._so_far() if has_begun else self.reason, percent)

    def _so_far(self) -> str:
        return ", ".join(filter(None, [f"{self.env_steps:,} env steps", score_of(self)]))


def score_of(run: Run) -> str:
    """Returns its mean return in words, or in a zero-sum game its win rate, or "" for none."""
    if run.data["zero_sum"]:
        return "" if run.win_rate is None else f"win rate {run.win_rate:.1%}"
    if run.return_mean is None:
        return ""
    return f"return {run.return_mean:{',.0f' if 1000 <= abs(run.return_mean) < 1e7 else '.4g'}}"


@dataclass(frozen=True, repr=False)
class Verdict:
    sentence: str
    better: str | int | None
    """The better group's name, or in a sweep its configuration. None if the seeds cannot tell."""
    data: dict[str, Any] = field(compare=False)
    """The server's whole reply, with the figures behind the sentence."""

    def __repr__(self) -> str:
        return printable(self.sentence)


class Runs(Sequence[Run]):
    """A list of one server's runs, which gives their results as one frame."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._runs = list(runs)

    def to_frame(self) -> pd.DataFrame:
        """Returns a row for each run, indexed by its id."""
        return frames.by_run({run.id: run.data for run in self}, _COLUMNS)

    def metrics(self, *names: str) -> pd.DataFrame:
        """Returns a row for every iteration of each `run`, with all metrics or the named ones."""
        tables = {run.id: run._table("metrics", {"metric": names}) for run in self}
        frame = frames.stacked(tables, ["iteration", "env_steps", "wall_time", "return_mean"])
        missing = [name for name in names if name not in frame]
        if missing and len(frame):
            from trainer.spec.problems import suggest

            known = max(self, key=lambda run: len(tables[run.id]))._table("metrics", {}).columns
            raise Error(f"No metric {missing[0]} has been logged.{suggest(missing[0], known)}")
        axes = ["run", "iteration", "env_steps", "wall_time"]
        return frame.reindex(columns=list(dict.fromkeys([*axes, *names]))) if names else frame

    def episodes(self, **filters: Any) -> pd.DataFrame:
        """Returns a row for each agent of each episode of each `run`."""
        return frames.stacked({run.id: run.episodes(**filters) for run in self})

    def settings(self) -> pd.DataFrame:
        """Returns a row for each run, indexed by its id. The settings that differ come first."""
        values: dict[int, dict[str, Any]] = {}
        for start in range(0, len(self), _IDS_PER_REQUEST):
            reply = self[start : start + _IDS_PER_REQUEST]._ask("settings")
            values |= {row["run"]: row["values"] for row in reply["settings"]}
        return frames.differing_first(frames.by_run({run.id: values[run.id] for run in self}))

    def bands(
        self, metric: str | None = None, *, group: str | None = None, **options: Any
    ) -> pd.DataFrame:
        """Returns each group's mean curve over its seeds, with a 95% confidence interval.

        The columns are `group`, `env`, `metric`, `x`, `centre`, `low`, `high` and `seeds`. By
        default a group is the runs that differ only in their seed. The options are those of
        `GET bands`, such as `x`, `smooth` and `centre`.
        """
        reply = self._ask("bands", metric=metric, group=group, **options)
        return frames.of_bands(reply["bands"])

    def verdict(
        self, metric: str | None = None, *, group: str | None = None, **options: Any
    ) -> Verdict:
        """Returns whether one of two groups is significantly better.

        The options are those of `GET verdict`, such as `a` and `b`, which name the two groups.
        """
        reply = self._ask("verdict", metric=metric, group=group, **options)
        return Verdict(reply["sentence"], reply["better"], reply)

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> Runs: ...
    def __getitem__(self, index: int | slice) -> Run | Runs:
        return Runs(self._runs[index]) if isinstance(index, slice) else self._runs[index]

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __add__(self, other: Iterable[Run]) -> Runs:
        return Runs(dict.fromkeys([*self, *other]))

    def __repr__(self) -> str:
        lines = [count_of(len(self)), *map(repr, self._runs[:20])]
        return "\n  ".join([*lines, "..."] if len(self) > 20 else lines)

    def _repr_html_(self) -> str:
        shown = ["name", "state", "algorithm", "env", "seed", "env_steps", "return_mean"]
        return self.to_frame()[shown].to_html(max_rows=20, show_dimensions="truncate")

    def _ask(self, route: str, **query: Any) -> dict[str, Any]:
        if not 0 < len(self) <= _MAX_COMPARED:  # With no id, the server would take every run.
            raise Error(f"This takes 1 to {_MAX_COMPARED} runs, and there are {len(self):,}.")
        return self[0]._server.call("GET", route, query={"run": [run.id for run in self], **query})


def runs_found(server: Server, filters: Query, limit: int | None = None) -> Runs:
    """Returns the runs that the filters of `GET runs` keep, newest first."""
    listed = server.each("runs", {**filters, "limit": min(limit or PAGE_SIZE, PAGE_SIZE)})
    return Runs(Run(server, data) for data in islice(listed, limit))


def count_of(runs: int) -> str:
    return "1 run" if runs == 1 else f"{runs:,} runs"
