"""Self-play: the callback that adds snapshots to the pool, and tells the runners whom to draw."""

from collections import defaultdict, deque
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from trainer.job import weights
from trainer.job.results import FILLING_KEY, finished_in
from trainer.spec.model import Spec

STATE = "League 0"
"""Its key among the callbacks of a checkpoint."""
_LEAST_WEIGHT = 0.01
"""An opponent that is always beaten still comes up, or its being forgotten would not show."""
_LEAST_FIRST_SHARE = 0.1
"""Of the games, for the first opponent. The win rate against it ranks checkpoints, and from a
rare opponent it would tell of weights long gone."""

Outcomes = list[int]
"""Those of one episode's games. They are not independent, so they take one place in a window."""


class League(RLlibCallback):
    """Evaluation runners are never told of the pool, so they measure against the first opponent."""

    def __init__(self, data: dict[str, Any]) -> None:
        spec = Spec(data)
        assert spec.self_play
        self.rules, self.referee = spec.self_play, spec.referee
        self.snapshots = 0
        self.since_snapshot: deque[Outcomes] = deque(maxlen=self.rules.games)
        self.against: defaultdict[str, deque[Outcomes]] = defaultdict(
            partial(deque, maxlen=self.rules.games)
        )
        self._told: dict[str, float] = {}

    @property
    def pool(self) -> list[str]:
        return [self.rules.against, *self.rules.snapshots[: self.snapshots]]

    def get_state(self) -> dict[str, Any]:
        return {
            "snapshots": self.snapshots,
            "since_snapshot": list(self.since_snapshot),
            "against": {name: list(outcomes) for name, outcomes in self.against.items()},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.snapshots = min(state["snapshots"], self.rules.max_snapshots)
        self.since_snapshot.extend(_by_episode(state["since_snapshot"]))
        for name in state["against"].keys() & self.pool:
            self.against[name].extend(_by_episode(state["against"][name]))

    def on_checkpoint_loaded(self, *, algorithm: Any, **_: Any) -> None:
        self._tell_runners(algorithm)

    def on_env_runners_recreated(self, *, algorithm: Any, is_evaluation: bool, **_: Any) -> None:
        if not is_evaluation:
            self._told = {}
            self._tell_runners(algorithm)

    def on_train_result(self, *, algorithm: Any, result: dict[str, Any], **_: Any) -> None:
        self._score(result)
        rules, latest = self.rules, self.since_snapshot
        found: dict[str, Any] = {"win_rate": _win_rate(latest)} if latest else {}
        result[FILLING_KEY] = self._filling()
        has_passed = len(latest) == rules.games and _win_rate(latest) > rules.threshold
        if has_passed and self.snapshots < rules.max_snapshots:
            name = rules.snapshots[self.snapshots]
            weights.give(algorithm, name, weights.of(algorithm, rules.module))
            print(f"{name} joins the pool, at a win rate of {found['win_rate']:.3f}.")
            self.snapshots += 1
            latest.clear()
        self._tell_runners(algorithm)
        rates = {name: _win_rate(outcomes) for name, outcomes in self.against.items() if outcomes}
        result["self_play"] = found | {"snapshots": self.snapshots, "win_rate_against": rates}

    def _filling(self) -> dict[str, tuple[int, int]]:
        size = self.rules.games
        held = {f"self_play/win_rate_against/{n}": len(games) for n, games in self.against.items()}
        held["self_play/win_rate"] = len(self.since_snapshot)
        return {name: (count, size) for name, count in held.items() if count < size}

    def _score(self, result: dict[str, Any]) -> None:
        pool = set(self.pool)
        for episode in finished_in(result):
            by_opponent = defaultdict(list)
            for game in self.referee.games(episode.parts):
                ours = game if game.module == self.rules.module else game.turned()
                if ours.module == self.rules.module and ours.opponent in pool:
                    by_opponent[ours.opponent].append(ours.outcome)
            for opponent, outcomes in by_opponent.items():
                self.against[opponent].append(outcomes)
            if by_opponent:
                self.since_snapshot.append(list(chain(*by_opponent.values())))

    def chances(self) -> dict[str, float]:
        is_uniform, first = self.rules.draw == "uniform", self.rules.against
        chances = {name: 1.0 if is_uniform else _hardness(self.against[name]) for name in self.pool}
        others = sum(chances.values()) - chances[first]
        least = others * _LEAST_FIRST_SHARE / (1 - _LEAST_FIRST_SHARE)
        return chances | {first: max(chances[first], least)}

    def _tell_runners(self, algorithm: Any) -> None:
        if (chances := self.chances()) != self._told:
            self._told = chances
            algorithm.env_runner_group.foreach_env_runner(
                partial(_draw_from, {self.rules.against: chances})
            )


def _by_episode(stored: list[Outcomes | int]) -> list[Outcomes]:
    """A checkpoint of rlweb 0.1.0 has bare outcomes, and each is then taken for an episode."""
    return [entry if isinstance(entry, list) else [entry] for entry in stored]


def _episodes_with(outcome: int, episodes: deque[Outcomes]) -> float:
    """Each episode counts by the share of its games that had this outcome."""
    return sum(outcomes.count(outcome) / len(outcomes) for outcomes in episodes)


def _win_rate(episodes: deque[Outcomes]) -> float:
    return _episodes_with(1, episodes) / len(episodes)


def _hardness(episodes: deque[Outcomes]) -> float:
    """The square of the share of points that it takes, beginning from one half."""
    points = _episodes_with(-1, episodes) + _episodes_with(0, episodes) / 2
    return max(((points + 1) / (len(episodes) + 2)) ** 2, _LEAST_WEIGHT)


def _draw_from(pools: dict[str, dict[str, float]], runner: Any) -> None:
    runner.config.policy_mapping_fn = replace(runner.config.policy_mapping_fn, pools=pools)
