"""A sweep, with its runs and its leaderboard."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from trainer.client import frames, waiting
from trainer.client.launched import Launched
from trainer.client.runs import Run, Runs, Verdict, count_of, runs_found

if TYPE_CHECKING:
    import pandas as pd


class Sweep(Launched):
    kind = "sweep"

    @property
    def runs(self) -> Runs:
        """Those that it has launched by now, oldest first."""
        return runs_found(self._server, {"q": f"sweep = {self.id}"})[::-1]

    def stop(self) -> Sweep:
        """Stops its runs, each with a checkpoint, and launches no more."""
        return self._act("stop")

    def leaderboard(self) -> pd.DataFrame:
        """Returns a row for each configuration, the best first, with a column for each value."""
        rows = self.refresh().data["leaderboard"]
        paths = list(dict.fromkeys(path for row in rows for path in row["values"]))
        first = ["configuration", "rank", *paths, "mean", "standard_error", "runs"]
        rest = [name for row in rows[:1] for name in row if name != "values"]
        columns = list(dict.fromkeys([*first, *rest]))
        frame = frames.from_rows([row["values"] | row for row in rows], columns)
        return frame.set_index("configuration")

    def verdict(self) -> Verdict:
        """Returns whether the leaderboard's first row is ahead by more than noise.

        With several environments, there is a sentence for each, and `better` is None.
        """
        rankings = self.refresh().data["rankings"]
        sentences = [
            (f"{ranking['env']}: " if len(rankings) > 1 else "")
            + f"{ranking['sentence']} {ranking['ranked_by']}".strip()
            for ranking in rankings
        ]
        better = rankings[0]["best"] if len(rankings) == 1 else None
        sentence = "\n".join(sentences) or "It has no results yet."
        return Verdict(sentence, better, {"rankings": rankings})

    def failure(self) -> str:
        """Returns the cause if it has finished and all of its runs have failed, or else ""."""
        if self.state != "finished":
            return ""
        counts = self._server.call("GET", f"{self._route}/progress")["runs"]
        if set(counts) - {"failed"}:
            return ""
        if not self.data["runs"]:
            return f"The sweep could launch no run. Its page says why: {self.url}"
        first = Run.fetch(self._server, self.data["runs"][0])
        return f"Every run of the sweep has failed. This is run {first.id}:\n{first.failure()}"

    def _watch(self, show: waiting.Show, timeout: float | None) -> None:
        # The sweep's own route ranks its runs, which is too much work for each poll.
        for data in waiting.polled(self._server, f"{self._route}/progress", show, timeout):
            counts = (f"{count:,} {state}" for state, count in Counter(data["runs"]).most_common())
            self.state = data["state"]
            show(self.state, ", ".join(counts), data["percent_done"])
        waiting.patiently(self.refresh, show)

    def _so_far(self) -> str:
        return count_of(len(self.data["runs"]))
