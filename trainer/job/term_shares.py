"""The means and shares of a reward's terms, over each module's latest episodes."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from trainer.envs.reward_terms import REST

if TYPE_CHECKING:
    from trainer.job.results import Part

_MOST_SERIES = 200
"""Past this many terms of all modules, a new one counts toward the rest. Names may never repeat."""

Entry = dict[str, tuple[float, float]]
"""For each term of an episode: the mean over a module's agents of its sum, and of its size."""


class TermShares:
    """A share is of sizes, so that a penalty has one, and two players' terms do not cancel."""

    def __init__(self, window: int, earlier: Mapping[str, Sequence[Entry]]) -> None:
        self._window = window
        self._episodes = {module: deque(kept, window) for module, kept in earlier.items()}
        self._terms = {
            module: dict.fromkeys(term for entry in kept for term in entry)
            for module, kept in earlier.items()
        }
        self._metrics: dict[str, float] | None = None
        self.counts: dict[str, int] = {}
        """The number of episodes behind each of the latest metrics."""

    @property
    def state(self) -> dict[str, list[Entry]]:
        return {module: list(kept) for module, kept in self._episodes.items()}

    def add(self, parts: Sequence[Part]) -> None:
        """Counts an episode. Once a module has had terms, a return with none is all `REST`."""
        by_module = defaultdict(list)
        for part in parts:
            if part.terms and self._has_room:
                self._episodes.setdefault(part.module, deque(maxlen=self._window))
            if part.module in self._episodes:
                rest = {REST: part.total_return} if part.total_return else {}
                by_module[part.module].append(part.terms or rest)
        for module, agents in by_module.items():
            known = self._terms.setdefault(module, {})
            entry: Entry = {}
            for terms in agents:
                for term, value in terms.items():
                    name = term if term in known or self._has_room else REST
                    known[name] = None
                    total, size = entry.get(name, (0.0, 0.0))
                    entry[name] = (total + value / len(agents), size + abs(value) / len(agents))
            self._episodes[module].append(entry)
            self._metrics = None

    @property
    def _has_room(self) -> bool:
        return sum(map(len, self._terms.values())) < _MOST_SERIES

    def metrics(self) -> dict[str, float]:
        if self._metrics is None:
            self._metrics = {}
            for module in self._episodes:
                found = self._metrics_of(module)
                self._metrics |= found
                self.counts |= dict.fromkeys(found, len(self._episodes[module]))
        return self._metrics

    def _metrics_of(self, module: str) -> dict[str, float]:
        kept, terms = self._episodes[module], self._terms[module]
        totals, sizes = dict.fromkeys(terms, 0.0), dict.fromkeys(terms, 0.0)
        for entry in kept:
            for term, (total, size) in entry.items():
                totals[term] += total
                sizes[term] += size
        prefix = "" if list(self._episodes) == ["default_policy"] else f"{module}/"
        metrics = {f"reward_term_mean/{prefix}{term}": totals[term] / len(kept) for term in terms}
        if whole := sum(sizes.values()):
            metrics |= {f"reward_term_share/{prefix}{term}": sizes[term] / whole for term in terms}
        return metrics
