"""Self-play: the callback that adds snapshots to the pool, and tells the runners whom to draw."""

from collections import defaultdict, deque
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from ray.rllib.algorithms import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.env_runner import EnvRunner

from trainer.job import weights
from trainer.job.results import FILLING_KEY, finished_in
from trainer.spec.model import Spec

STATE = "League 0"
"""The key of this callback's state in a checkpoint."""
_LEAST_WEIGHT = 0.01
"""An opponent that is always beaten still comes up, or its being forgotten would not show."""
_LEAST_FIRST_SHARE = 0.1
"""The first opponent's least share of the games. The win rate against it ranks checkpoints, and
would be out of date if it seldom played."""

Outcomes = list[int]
"""The outcomes of one episode's games. They are not independent, so they count once in a window."""


class League(RLlibCallback):
    """Adds a snapshot of the trained module to the pool whenever its win rate is high enough.

    Evaluation runners are never told of the pool, so they measure against the first opponent.
    """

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

    def on_checkpoint_loaded(self, *, algorithm: Algorithm, **_: object) -> None:
        self._tell_runners(algorithm)

    def on_env_runners_recreated(
        self, *, algorithm: Algorithm, is_evaluation: bool, **_: object
    ) -> None:
        if not is_evaluation:
            self._told = {}
            self._tell_runners(algorithm)

    def on_train_result(self, *, algorithm: Algorithm, result: dict[str, Any], **_: object) -> None:
        self._score(result)
        rules, latest = self.rules, self.since_snapshot
        metrics: dict[str, Any] = {"win_rate": _win_rate(latest)} if latest else {}
        result[FILLING_KEY] = self._filling()
        has_passed = len(latest) == rules.games and _win_rate(latest) > rules.threshold
        if has_passed and self.snapshots < rules.max_snapshots:
            name = rules.snapshots[self.snapshots]
            weights.give(algorithm, name, weights.of(algorithm, rules.module))
            print(f"{name} joins the pool, at a win rate of {metrics['win_rate']:.3f}.")
            self.snapshots += 1
            latest.clear()
        self._tell_runners(algorithm)
        rates = {name: _win_rate(outcomes) for name, outcomes in self.against.items() if outcomes}
        result["self_play"] = metrics | {"snapshots": self.snapshots, "win_rate_against": rates}

    def _filling(self) -> dict[str, tuple[int, int]]:
        """Returns the count and the size of each win rate's window that is not yet full."""
        size = self.rules.games
        counts = {
            f"self_play/win_rate_against/{name}": len(games) for name, games in self.against.items()
        }
        counts["self_play/win_rate"] = len(self.since_snapshot)
        return {name: (count, size) for name, count in counts.items() if count < size}

    def _score(self, result: dict[str, Any]) -> None:
        """Adds the outcomes of the iteration's games against the pool to the windows."""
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
        """Returns the weight with which each opponent in the pool is drawn."""
        is_uniform, first = self.rules.draw == "uniform", self.rules.against
        chances = {name: 1.0 if is_uniform else _hardness(self.against[name]) for name in self.pool}
        others = sum(chances.values()) - chances[first]
        least = others * _LEAST_FIRST_SHARE / (1 - _LEAST_FIRST_SHARE)
        return chances | {first: max(chances[first], least)}

    def _tell_runners(self, algorithm: Algorithm) -> None:
        if (chances := self.chances()) != self._told:
            self._told = chances
            algorithm.env_runner_group.foreach_env_runner(
                partial(_draw_from, {self.rules.against: chances})
            )


def _by_episode(stored: list[Outcomes | int]) -> list[Outcomes]:
    """Returns stored outcomes by episode. Each bare outcome, as 0.1.0 saved them, counts as one."""
    return [entry if isinstance(entry, list) else [entry] for entry in stored]


def _episodes_with(outcome: int, episodes: deque[Outcomes]) -> float:
    """Returns how many had this outcome. Each counts by the share of its games that had it."""
    return sum(outcomes.count(outcome) / len(outcomes) for outcomes in episodes)


def _win_rate(episodes: deque[Outcomes]) -> float:
    return _episodes_with(1, episodes) / len(episodes)


def _hardness(episodes: deque[Outcomes]) -> float:
    """Returns an opponent's weight: the square of its share of the points, smoothed towards 0.5."""
    points = _episodes_with(-1, episodes) + _episodes_with(0, episodes) / 2
    return max(((points + 1) / (len(episodes) + 2)) ** 2, _LEAST_WEIGHT)


def _draw_from(pools: dict[str, dict[str, float]], runner: EnvRunner) -> None:
    runner.config.policy_mapping_fn = replace(runner.config.policy_mapping_fn, pools=pools)
