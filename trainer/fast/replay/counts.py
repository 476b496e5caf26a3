"""Counts what a replay buffer does in an iteration, and reports that under RLlib's names."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ray.rllib.core import DEFAULT_AGENT_ID
from ray.rllib.utils import metrics as names
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer, MultiAgentEpisodeReplayBuffer

from trainer.fast.replay.steps import Draw


@dataclass
class Moved:
    """What has come into the buffer, or has left it."""

    episodes: int = 0
    env_steps: int = 0
    agent_to_num_episodes: Counter[Any] = field(default_factory=Counter)
    agent_to_num_steps: Counter[Any] = field(default_factory=Counter)
    module_to_num_episodes: Counter[str] = field(default_factory=Counter)
    module_to_num_steps: Counter[str] = field(default_factory=Counter)

    def count_agent(self, agent: Any, module: str, steps: int, episodes: int) -> None:
        self.agent_to_num_episodes[agent] += episodes
        self.agent_to_num_steps[agent] += steps
        self.module_to_num_episodes[module] += episodes
        self.module_to_num_steps[module] += steps

    def as_arguments(self, verb: str) -> dict[str, Any]:
        return {
            f"{name if '_to_' in name else f'num_{name}'}_{verb}": count
            for name, count in vars(self).items()
        }


class Counts:
    def __init__(self) -> None:
        self.added, self.evicted = Moved(), Moved()
        self._drawn: dict[str, Counter[str]] = defaultdict(Counter)

    def count_draw(self, module: str, draw: Draw, episodes: np.ndarray) -> None:
        drawn = self._drawn[module]
        drawn["steps_sampled"] += len(draw.rows)
        drawn["steps_per_sample"] += len(set(draw.rows.tolist()))
        drawn["episodes_per_sample"] += len(set(episodes.tolist()))
        drawn["resamples"] += draw.resamples
        drawn["n_steps"] += sum(draw.batch["n_step"].tolist())

    def reduce(self, rllibs: EpisodeReplayBuffer, episodes: int, env_steps: int) -> dict[str, Any]:
        """Logs the counts through RLlib's buffer, which is empty, and returns its metrics."""
        is_alone = not isinstance(rllibs, MultiAgentEpisodeReplayBuffer)
        if is_alone:  # RLlib reports its one agent's evictions from the start.
            for module in self.added.module_to_num_steps:
                self.evicted.count_agent(DEFAULT_AGENT_ID, module, 0, 0)
        moved = self.added.as_arguments("added") | self.evicted.as_arguments("evicted")
        rllibs._update_add_metrics(**moved)
        stored = {names.NUM_EPISODES_STORED: episodes, names.NUM_ENV_STEPS_STORED: env_steps}
        for name, count in stored.items():
            rllibs.metrics.delete(name)
            rllibs.metrics.log_value(name, count, window=rllibs._metrics_num_episodes_for_smoothing)
        if self._drawn:
            total: Counter[str] = sum(self._drawn.values(), Counter())
            rllibs._update_sample_metrics(
                num_env_steps_sampled=total["steps_sampled"],
                num_env_steps_per_sample=total["steps_per_sample"],
                num_episodes_per_sample=total["episodes_per_sample"],
                num_resamples=total["resamples"],
                sampled_n_step=total["n_steps"] / total["steps_sampled"],
                **_by("module", self._drawn),
                **_by("agent", {DEFAULT_AGENT_ID: total} if is_alone else {}),
            )
        return rllibs.get_metrics()


def _by(owner: str, drawn: dict[str, Counter[str]]) -> dict[str, Any]:
    counted = ("steps_sampled", "steps_per_sample", "episodes_per_sample", "resamples")
    arguments: dict[str, Any] = {
        f"{owner}_to_num_{name}": {key: counts[name] for key, counts in drawn.items()}
        for name in counted
    }
    mean_lengths = {key: c["n_steps"] / c["steps_sampled"] for key, c in drawn.items()}
    return arguments | {f"{owner}_to_sampled_n_step": mean_lengths}
