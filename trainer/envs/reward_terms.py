"""Finds the terms of a reward in an environment's infos.

A name makes a number a candidate, and arithmetic decides: if some candidates add up to the reward
at every step of an episode, they are its terms. Otherwise those that are called rewards are, beside
a term for what they leave unexplained.
"""

import itertools
import math
import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np

REST = "other"
"""The term for the part of the reward that no named term explains."""
MAX_TERMS = 32
KEPT_STEPS = 20_000
"""An episode may never end, so a ledger adds up its steps after this many. No replay is as long."""

_REWARD_WORDS = frozenset({"reward", "rewards", "rew", "rews", "rwd"})
_COST_WORDS = frozenset({"cost", "costs", "penalty", "penalties"})
_LIKELY_WORDS = _COST_WORDS | {"r", "bonus", "shaping", "terms", "components", "parts", "breakdown"}
_SUMMARY_WORDS = frozenset(
    """total totals sum episode episodic ep cumulative cum accumulated so far mean avg average std
    var max min best last prev previous raw original orig unclipped clipped unscaled scaled
    normalized normalised true scale coef coeff factor threshold id idx""".split()  # noqa: SIM905
)
_WHOLE_WORDS = _REWARD_WORDS | _SUMMARY_WORDS | {"r", "env", "agent", "terms", "components"}
"""A name of these words alone, such as `total_reward`, is about the whole reward."""
_DOUBTFUL_WORDS = _SUMMARY_WORDS | frozenset(
    """weight weights range count num index type running expected optimal predicted estimated since
    until remaining collected go prob probability location""".split()  # noqa: SIM905
)
"""These more often mark a total, a statistic or a setting than a term."""
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TOLERANCE = 1e-4
"""Relative to the terms' sizes. An environment may add them as float32."""
_MAX_DEPTH = 3


class _Kind(IntEnum):
    UNRELATED = 0
    DOUBTFUL = 1
    """It is a term only if the reward does not add up without it."""
    REWARD = 2


@lru_cache(maxsize=4096)
def _words_in(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _WORD.findall(name))


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> _Kind:
    words = _words_in(name)
    if words <= _WHOLE_WORDS and not any(map(str.isdigit, name)):
        return _Kind.UNRELATED
    if words & _REWARD_WORDS:
        return _Kind.DOUBTFUL if words & _DOUBTFUL_WORDS else _Kind.REWARD
    return _Kind.DOUBTFUL if words & _LIKELY_WORDS else _Kind.UNRELATED


def candidates_in(info: object, prefix: str = "") -> dict[str, float]:
    """Returns the numbers that may be terms, by their paths, such as `rewards/speed`."""
    found: dict[str, float] = {}
    if not isinstance(info, dict):
        return found
    for key, value in info.items():
        if type(key) is not str:
            continue
        if isinstance(value, dict):
            if prefix.count("/") < _MAX_DEPTH:
                found |= candidates_in(value, f"{prefix}{key}/")
        elif _kind_of(name := prefix + key) and (number := _as_number(value)) is not None:
            found[name[:200]] = number
    return found


def _as_number(value: Any) -> float | None:
    if isinstance(value, float):  # The usual case, and so worth a short cut.
        value = float(value)
    elif isinstance(value, (np.ndarray, np.generic)) and value.size == 1:
        value = value.item()
    # The comparison leaves out NaN too.
    return float(value) if type(value) in (float, int) and -1e100 < value < 1e100 else None


class TermLedger:
    """One agent's candidates over one episode."""

    def __init__(self) -> None:
        self.steps: list[int] = []
        self._rows: list[dict[str, float]] = [{}]
        self._returns: list[float] = [0.0]
        """The first of these, as of the rows, is what came before `steps`."""
        self._earlier: dict[str, float] = {}

    def add(self, step: int, candidates: dict[str, float], return_so_far: float) -> None:
        """Notes a step's candidates, which stand for all that was paid since the last ones."""
        if len(self.steps) >= KEPT_STEPS:
            self._earlier = self.totals(self._returns[-1])
            self.steps, self._rows, self._returns = [], self._rows[-1:], self._returns[-1:]
        if len(candidates) > 2 * MAX_TERMS:
            candidates = dict(itertools.islice(candidates.items(), 2 * MAX_TERMS))
        self.steps.append(step)
        self._rows.append(candidates)
        self._returns.append(return_so_far)

    def totals(self, total_return: float) -> dict[str, float]:
        """Returns each term's sum over the episode. They add up to the return, or are none."""
        if not math.isfinite(total_return):
            return {}
        terms = dict(self._earlier)
        for name, values in self.by_step().items():
            term = name if name in terms or len(terms) <= MAX_TERMS else REST
            terms[term] = terms.get(term, 0.0) + float(values.sum())
        unexplained = total_return - sum(terms.values())  # It was paid with no candidates.
        if terms and abs(unexplained) > _TOLERANCE * sum(map(abs, terms.values()), 1e-5):
            terms[REST] = terms.get(REST, 0.0) + unexplained
        return terms

    def by_step(self) -> dict[str, np.ndarray]:
        """Returns each term's value at each of `steps`."""
        if not (self.steps and math.isfinite(self._returns[-1])):
            return {}
        seen = dict.fromkeys(itertools.chain.from_iterable(self._rows[1:]))
        names = sorted(seen, key=_kind_of, reverse=True)[:MAX_TERMS]
        values = np.array([[row.get(name, 0.0) for name in names] for row in self._rows])
        return _terms_among(names, values[1:], values[0], np.diff(self._returns))


def _terms_among(
    names: list[str], values: np.ndarray, before: np.ndarray, rewards: np.ndarray
) -> dict[str, np.ndarray]:
    """`values` has a row for each reward, and `before` is the row that came before those."""
    is_reward = np.array([_kind_of(name) is _Kind.REWARD for name in names])
    if len(names) == 1 and not is_reward[0] and _words_in(names[0]) & _REWARD_WORDS:
        return {}  # Alone, one like `expected_reward` adds up only by being the whole.
    for columns, signs in _readings(names, values, before, rewards, is_reward):
        if signs.any() and _add_up(columns * signs, rewards):
            # One that is called a reward stays a term in an episode that never pays it.
            kept = np.where(columns.any(axis=0), signs != 0, is_reward)
            return {names[i]: columns[:, i] * signs[i] for i in np.flatnonzero(kept)}
    terms = {names[i]: values[:, i] for i in np.flatnonzero(is_reward)}
    if not terms:
        return {}
    named = values[:, is_reward].sum(axis=1)
    if len(np.unique(named)) > 2:  # With fewer values, a proportion may be chance.
        scale = named @ rewards / (named @ named)
        if scale > 0 and _add_up(scale * values[:, is_reward], rewards):  # A wrapper scales it.
            return {name: scale * column for name, column in terms.items()}
    return terms | {REST: rewards - named}


def _readings(
    names: list[str],
    values: np.ndarray,
    before: np.ndarray,
    rewards: np.ndarray,
    is_reward: np.ndarray,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields ways to read the candidates, the likeliest first: values, and a sign or 0 for each."""
    yield values, is_reward.astype(float)
    is_cost = np.array([bool(_words_in(name) & _COST_WORDS) for name in names])
    # The differences are the terms if the environment gives running totals.
    for columns in (values, np.diff(values, axis=0, prepend=before[None])):
        for start in (is_reward, np.ones_like(is_reward)):
            yield columns, _closest_signs(columns, rewards, start, is_cost)


def _closest_signs(
    values: np.ndarray, rewards: np.ndarray, start: np.ndarray, is_cost: np.ndarray
) -> np.ndarray:
    """Returns the signs that are reached by adding, dropping or negating one candidate at a time.

    Only a cost may be negated. Of two equal candidates, the later one is dropped.
    """
    signs, squares = start.astype(float), (values**2).sum(axis=0)
    choices = np.array([np.zeros_like(signs), np.ones_like(signs), -1.0 * is_cost])
    for _ in range(2 * len(signs)):
        changes = choices - signs
        gains = 2 * changes * ((rewards - values @ signs) @ values) - changes**2 * squares
        if not gains.max() > 0:
            break
        choice, index = np.argwhere(gains >= gains.max() * (1 - 1e-9))[-1]
        signs[index] = choices[choice, index]
    return signs


def _add_up(terms: np.ndarray, rewards: np.ndarray) -> bool:
    allowed = _TOLERANCE * np.abs(terms).sum(axis=1) + 1e-9
    return bool((np.abs(terms.sum(axis=1) - rewards) <= allowed).all())
