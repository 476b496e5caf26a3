"""The callback that records every finished episode, on whichever env runner played it."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.rllib.utils.typing import EpisodeType

from trainer.envs.interfaces import AgentID, GymEnv
from trainer.envs.reward_terms import TermLedger, candidates_in
from trainer.envs.wrappers.agent_totals import record_in_place
from trainer.job.episode_counter import EpisodeCounter
from trainer.job.results import EPISODES_KEY, Finished, Part, memory_mb
from trainer.ray_internals import older
from trainer.report.numbers import numbers_in

Parts = dict[AgentID, Part]


class EpisodeRecorder(RLlibCallback):
    """Adds up an episode's chunks as they are sampled.

    RLlib's `prev_episode_chunks` will not do: a learner in the same process has had those very
    objects in hand, and may have added steps to them or changed their rewards.
    """

    only_watches = False
    """If true, it does not log remote runners' memory, which would add to a script's results."""

    def __init__(self) -> None:
        self.unfinished: dict[str, Parts] = {}
        self.ledgers: dict[str, TermLedger] = {}
        """The reward's terms so far, for each single agent's running episode that has any."""
        self.counter: EpisodeCounter | None = None

    def on_environment_created(self, *, env: Any, **_: object) -> None:
        """Keeps agents' totals in an environment that the user's own config has built."""
        for one in getattr(env, "envs", ()):
            if isinstance(one.unwrapped, MultiAgentEnv) and not one.has_wrapper_attr(
                "agent_totals"
            ):
                record_in_place(one)
        if isinstance(env, VectorEnv) and env.num_envs > 1:
            vars(env)["_add_info"] = partial(_add_info_unrounded, env)

    def on_sample_end(
        self,
        *,
        env_runner: EnvRunner,
        metrics_logger: MetricsLogger,
        samples: list[EpisodeType],
        **_: object,
    ) -> None:
        # Each running episode has a chunk here, so those abandoned at a forced reset drop out.
        running = [chunk for chunk in samples if not chunk.is_done]
        earlier, ledgers, self.unfinished, self.ledgers = self.unfinished, self.ledgers, {}, {}
        for chunk in running:
            parts = earlier.get(chunk.id_, {})
            if ledger := _with_terms(ledgers.get(chunk.id_), parts, chunk):
                self.ledgers[chunk.id_] = ledger
            self.unfinished[chunk.id_] = _add(parts, chunk)
        if env_runner.worker_index and not self.only_watches:
            metrics_logger.log_value("memory_mb", memory_mb(), reduce="max")

    def on_episode_end(
        self,
        *,
        episode: EpisodeType,
        env_runner: EnvRunner,
        metrics_logger: MetricsLogger,
        env: Any,
        env_index: int,
        **_: object,
    ) -> None:
        played_in = env.envs[env_index] if isinstance(episode, MultiAgentEpisode) else None
        earlier, ledger = self.unfinished.pop(episode.id_, {}), self.ledgers.pop(episode.id_, None)
        finished = finished_episode(episode, earlier, played_in, ledger)
        if env_runner.worker_index and not env_runner.config.in_evaluation:
            self.counter = self.counter or EpisodeCounter()
            finished = replace(finished, runner=self.counter.runner, serial=self.counter.next())
        if older.logs_objects():
            metrics_logger.log_value(EPISODES_KEY, finished, reduce="item_series")
        else:
            older.keep_on_runner(env_runner, finished)


def finished_episode(
    last_chunk: EpisodeType, earlier: Parts, env: GymEnv | None, ledger: TermLedger | None = None
) -> Finished:
    """Returns the finished episode, from its last chunk and the totals of the earlier ones.

    With several agents, `env` is the environment that played it, whose `AgentTotals` are more
    complete than RLlib's episode.
    """
    ledger = _with_terms(ledger, earlier, last_chunk)
    parts = _add(earlier, last_chunk)
    if not isinstance(last_chunk, MultiAgentEpisode):
        length, info = last_chunk.t, numbers_in(last_chunk.get_infos(-1))
        parts = {
            agent: part._replace(
                joined=0, left=length, info=info, terms=_terms(ledger, part.total_return)
            )
            for agent, part in parts.items()
        }
    elif env is not None and env.has_wrapper_attr("agent_totals"):
        length, totals = last_chunk.env_t, env.get_wrapper_attr("agent_totals")
        common = numbers_in(totals.infos.get("__common__"))
        for agent in {**totals.joined, **totals.returns}:
            part = parts.get(agent) or Part(str(agent), last_chunk.module_for(agent), 0.0, 0)
            joined = totals.joined.get(agent)
            parts[agent] = part._replace(
                total_return=totals.returns[agent],
                joined=joined,
                left=None if joined is None else totals.left.get(agent, length),
                info=common | numbers_in(totals.infos.get(agent)),
                terms=_terms(totals.ledgers.get(agent), totals.returns[agent]),
            )
    else:
        length = last_chunk.env_t
    truncated = bool(last_chunk.is_truncated and not last_chunk.is_terminated)
    in_order = sorted(parts.values(), key=lambda part: part.agent)
    return Finished(last_chunk.id_, time.time(), length, truncated, in_order)


def _add(parts: Parts, chunk: EpisodeType) -> Parts:
    """Adds the chunk's rewards and steps to each agent's totals, and returns `parts`."""
    if isinstance(chunk, MultiAgentEpisode):
        pieces = [(agent, piece.module_id, piece) for agent, piece in chunk.agent_episodes.items()]
    else:
        pieces = [(DEFAULT_AGENT_ID, DEFAULT_MODULE_ID, chunk)]
    for agent, module, piece in pieces:
        part = parts.get(agent) or Part(str(agent), module, 0.0, 0)
        # As `get_return` does, without its general indexing, which a one-step chunk would feel.
        reward = float(sum(piece.rewards.data[piece.rewards.lookback :]))
        total_return, steps = part.total_return + reward, part.steps + len(piece)
        parts[agent] = Part(part.agent, part.module, total_return, steps)
    return parts


def _with_terms(ledger: TermLedger | None, earlier: Parts, chunk: EpisodeType) -> TermLedger | None:
    """Returns the ledger with a single agent's chunk added, or None while it would be empty.

    The ledgers of several agents are in their environment's `AgentTotals`.
    """
    if isinstance(chunk, MultiAgentEpisode):
        return None
    infos = chunk.infos.data[chunk.infos.lookback + 1 :]
    if not any(infos) or not any(found := [candidates_in(info) for info in infos]):
        return ledger
    ledger = ledger or TermLedger()
    paid = earlier[DEFAULT_AGENT_ID].total_return if earlier else 0.0
    rewards = chunk.rewards.data[chunk.rewards.lookback :]
    for step, (candidates, reward) in enumerate(zip(found, rewards, strict=False), chunk.t_started):
        paid += float(reward)
        if candidates:
            ledger.add(step + 1, candidates, paid)
    return ledger


def _terms(ledger: TermLedger | None, total_return: float) -> dict[str, float]:
    return ledger.totals(total_return) if ledger else {}


def _add_info_unrounded(
    vector: Any, gathered: dict[str, Any], info: dict[str, Any], index: int
) -> dict[str, Any]:
    """Gathers an environment's info as Gymnasium does, but makes room for a fraction first.

    Gymnasium gives each key the type of its first value, so one environment's 0 would cut the
    next one's 0.5 to 0.
    """
    if gathered:
        for key, value in info.items():
            if isinstance(value, float | np.floating):
                held = gathered.get(key)
                if isinstance(held, np.ndarray) and held.dtype.kind in "iu":
                    gathered[key] = held.astype(np.float64)
    return type(vector)._add_info(vector, gathered, info, index)
