"""Finds what callbacks have logged besides numbers, and takes each item once.

What is logged after a result has been compiled, as in `on_train_result`, waits in the Algorithm's
logger for the next result. It is taken from there at once, since a last iteration has no next
result, and a checkpoint does not hold it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

from trainer.media import histograms, shapes
from trainer.media.logged import Content
from trainer.ray_internals import older

_EVALUATION = "evaluation/"
_NOT_THE_USERS = re.compile(
    r"""
    config | date | hostname | node_ip | trial_id | experiment_id | experiment_tag | sampler_results
    | (.*/)? rlweb_(episodes|filling)
    | learners/[^/]+/(td_error | dream_data | WORLD_MODEL_fwd_out_.*)
    | (.*/)? hist_stats/(episode_reward | episode_lengths | policy_.*_reward)
    | info/learner/[^/]+/(?!custom_metrics).*
    """,
    re.VERBOSE,
)
"""These are RLlib's, Tune's or rlweb's own."""
_PLAIN = frozenset({float, int, bool, type(None)})


class MediaFinder:
    def __init__(self) -> None:
        self._taken: dict[str, list[Any]] = {}
        """By name, the items that RLlib may give again."""
        self._held: dict[str, Any] = {}
        """By name, the logger's own list of what waited. The next result has only a copy of it,
        in which tensors are lists and percentiles are reduced, so no item could be told again."""

    def skip_restored(self, logger: Any) -> None:
        """Passes over what waits in a logger from a checkpoint: an earlier job has taken it."""
        statistics = _statistics_of(logger)
        self._held = _lists_in(statistics)
        self._taken = _waiting_in(statistics, self._held)

    def in_result(self, result: Mapping[str, Any], logger: Any) -> list[tuple[str, Content]]:
        """Returns the new items of a result, and those that wait in the logger.

        The result may be empty once the latest has been read. It must not repeat an evaluation.
        """
        return self._find(result, _statistics_of(logger))

    def in_evaluation(self, result: Mapping[str, Any], logger: Any) -> list[tuple[str, Content]]:
        """Returns the new items of an evaluation that a script has asked for by itself."""
        statistics = _statistics_of(logger).items()
        evaluated = {name: one for name, one in statistics if name.startswith(_EVALUATION)}
        return self._find({"evaluation": result}, evaluated)

    def _find(
        self, result: Mapping[str, Any], statistics: dict[str, Any]
    ) -> list[tuple[str, Content]]:
        try:
            return self._new_items(result, statistics)
        except Exception as error:  # The user's objects may raise anything, and training goes on.
            return [("result", shapes.refusal_for(error))]

    def _new_items(
        self, result: Mapping[str, Any], statistics: dict[str, Any]
    ) -> list[tuple[str, Content]]:
        found: list[tuple[str, Content]] = []
        compiled: defaultdict[str, list[Any]] = defaultdict(list)
        for name, value in _leaves(result, statistics, self._held):
            if not isinstance(value, Mapping):
                _add(compiled, name, self._items_of(name, value))
            elif percentiles := histograms.of_percentiles(value):
                found.append((name, percentiles))
        new = {name: self._not_yet_taken(name, items) for name, items in compiled.items()}
        unread = {name: items for name, items in self._held.items() if name not in statistics}
        self._held = unread | _lists_in(statistics)
        for name, items in _waiting_in(statistics, self._held).items():
            new[name] = new.get(name, []) + self._newly_waiting(name, items, compiled.get(name))
            self._taken[name] = items
        for name, items in new.items():
            if items:
                found += ((name, content) for content in _contents_of(items, statistics.get(name)))
        return found

    def _items_of(self, name: str, value: Any) -> list[Any]:
        """RLlib gives a series of one item as that item, which may itself be a list."""
        taken = self._taken.get(name, [])
        is_one_item = not isinstance(value, list) or (len(taken) == 1 and value is taken[0])
        return [value] if is_one_item else value

    def _not_yet_taken(self, name: str, items: list[Any]) -> list[Any]:
        if name.startswith(_EVALUATION):
            return items
        taken = self._taken.pop(name, [])
        if "episode_media/" in name or not older.logs_objects():  # These are windows.
            self._taken[name] = list(items)
        return _after(taken, items)

    def _newly_waiting(self, name: str, items: list[Any], compiled: list[Any] | None) -> list[Any]:
        taken = self._taken.get(name, [])
        if name.startswith(_EVALUATION):  # Its result leaves them in the logger.
            known = {id(item) for item in (*taken, *(compiled or ()))}
            return [item for item in items if id(item) not in known]
        return _after(taken, items)


def _contents_of(items: list[Any], statistic: Any) -> Iterable[Content]:
    if _kind_of(statistic) != "percentiles":
        return shapes.contents_of(items)
    alone = statistic.clone()
    for item in items:
        alone.push(item)
    return filter(None, [histograms.of_percentiles(alone.peek())])


def _after(taken: list[Any], items: list[Any]) -> list[Any]:
    """Returns the items without those at their start that are the last of `taken`."""
    for start in range(len(taken)):
        overlap = len(taken) - start
        if overlap <= len(items) and all(taken[start + i] is items[i] for i in range(overlap)):
            return items[overlap:]
    return items


def _statistics_of(logger: Any) -> dict[str, Any]:
    """Returns, by name, those of a logger's statistics that do not reduce to one number."""
    found = {}
    branches = [("", getattr(logger, "stats", {}))]
    for prefix, branch in branches:
        for key, statistic in branch.items():
            if isinstance(statistic, dict):
                branches.append((f"{prefix}{key}/", statistic))
            elif _kind_of(statistic) in ("item", "item_series", "percentiles"):
                found[f"{prefix}{key}"] = statistic
    return found


def _kind_of(statistic: Any) -> str | None:
    return getattr(statistic, "stats_cls_identifier", None)


def _lists_in(statistics: dict[str, Any]) -> dict[str, Any]:
    """Returns, by name, the lists of what has been logged in this logger itself, and waits there.

    RLlib begins a new list with each result, and leaves the old one as it is.
    """
    lists = {}
    for name, statistic in statistics.items():
        kind = _kind_of(statistic)
        if kind != "item" and statistic.is_leaf and not name.startswith(_EVALUATION):
            lists[name] = statistic.values if kind == "percentiles" else statistic.items
    return {name: items for name, items in lists.items() if items}


def _leaves(
    tree: Mapping[Any, Any], statistics: dict[str, Any], held: dict[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yields the user's values that are not plain metrics. Only percentiles are a mapping."""
    for key, value in tree.items():
        name = f"{prefix}{key}"
        kind = _kind_of(statistics.get(name))
        if name in held:
            value = list(held[name])
        elif kind == "item_series" and isinstance(value, Mapping):  # It is a series of one record.
            value = [value]
        if type(value) in _PLAIN or getattr(value, "shape", None) == ():
            if kind != "item_series" and not isinstance(value, str):
                continue
            if value is None or (isinstance(value, float) and math.isnan(value)):
                continue
        if _NOT_THE_USERS.fullmatch(name):
            continue
        if isinstance(value, Mapping) and kind != "percentiles":
            yield from _leaves(value, statistics, held, f"{name}/")
        elif kind == "item_series" or not isinstance(value, Real):
            yield name, value


def _waiting_in(statistics: dict[str, Any], held: dict[str, Any]) -> dict[str, list[Any]]:
    waiting: defaultdict[str, list[Any]] = defaultdict(list)
    for name, statistic in statistics.items():
        kind = _kind_of(statistic)
        if _NOT_THE_USERS.fullmatch(name):
            continue
        if name in held:
            _add(waiting, name, list(held[name]))
        elif kind == "item":
            for inner, value in _leaves({name: statistic.peek()}, {}, {}):
                _add(waiting, inner, list(value) if isinstance(value, list) else [value])
        # A runner's tensor is left to its result, where it is a copy that could not be told again.
        elif kind == "item_series" and statistic.items and not _is_tensor(statistic.items[0]):
            _add(waiting, name, list(statistic.items))
    return waiting


def _is_tensor(item: Any) -> bool:
    return hasattr(item, "detach")


def _add(by_name: defaultdict[str, list[Any]], name: str, items: list[Any]) -> None:
    """Adds the items. Each field of a record goes under a name of its own."""
    own = by_name[name]
    if not (items and isinstance(items[0], Mapping)):
        own += items
        return
    for item in items:
        if isinstance(item, Mapping):
            for key, field in item.items():
                _add(by_name, f"{name}/{key}", [field])
        else:
            own.append(item)
