"""Asks a checkpoint's critics about an episode that is over.

An env runner's modules have no critics, so whole ones are built. The episode reaches them through
the learner's connectors, and so with its clipped rewards, stacked frames, recurrent states and
whatever a central critic sees.
"""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from gymnasium.spaces import Discrete
from ray.rllib.connectors import learner as pieces
from ray.rllib.connectors.common import NumpyToTensor
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.core.rl_module import RLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.typing import EpisodeType

from trainer.envs.action_connectors import sample_actions
from trainer.envs.agents import SINGLE_AGENT
from trainer.envs.connectors import FlattenRecorded

PIECE_STEPS = 500
"""A single agent's episode is cut into pieces this long, since a batch of images is large."""
_PASS_ROWS = 256
_Q_VALUES = "qf_preds"
_NOT_NEEDED = (
    pieces.AddOneTsToEpisodesAndTruncate,
    pieces.GeneralAdvantageEstimation,
    NumpyToTensor,
    FlattenRecorded,
)
"""The first is put back in front, the next two come later, and a played episode is flat already."""

Batch = dict[str, Any]


class NoEstimate(Exception):
    """The module has no estimate to give. The message says why, as a sentence."""


@dataclass(frozen=True)
class Estimates:
    """What a critic made of one agent's turns."""

    kind: str
    """`value` for V(s), or `q` for Q(s, a) of the action that was taken."""
    values: np.ndarray
    after: float
    """The estimate from the observation after its last turn."""
    rewards: np.ndarray
    """What followed each turn, as the learner gets it."""
    q_values: np.ndarray | None = None
    """For each turn, the Q value of every discrete action."""


def agents_in(episode: EpisodeType) -> dict[str, SingleAgentEpisode]:
    """Returns each agent's part of the episode, in the order in which connectors batch them."""
    parts = ConnectorV2.single_agent_episode_iterator([episode], agents_that_stepped_only=False)
    return {SINGLE_AGENT if own.agent_id is None else str(own.agent_id): own for own in parts}


class Critics:
    def __init__(self, runner: EnvRunner, folder: Path) -> None:
        """Loads whole modules from `folder`. A failure costs the estimates, and not the replay."""
        self._config = runner.config
        self._faults: dict[str, str] = {}
        self._fault = ""
        try:
            spec = self._config.get_multi_rl_module_spec(
                env=runner.env.unwrapped, spaces=runner.get_spaces(), inference_only=False
            )
            for part in (spec, *spec.rl_module_specs.values()):
                part.inference_only = False
            self._modules = spec.build()
            for name, module in self._modules.items():
                self._restore(name, module, folder / name)
        except Exception as error:  # The user's own module may raise anything.
            self._fault = _sentence("The learner's modules could not be built", error)

    def _restore(self, name: str, module: RLModule, folder: Path) -> None:
        if not isinstance(module, TorchRLModule):
            return
        module.eval()
        state = folder / "module_state.pkl"
        # RLlib would leave the layers that a checkpoint lacks as they were drawn.
        is_plain = type(module).set_state is TorchRLModule.set_state and state.exists()
        saved = pickle.loads(state.read_bytes()) if is_plain else None
        if not folder.exists() or (saved is not None and module.state_dict().keys() - saved.keys()):
            self._faults[name] = "The checkpoint lacks the weights of its critic."
        else:
            module.restore_from_path(folder)

    @torch.no_grad()
    def estimate(self, episode: EpisodeType) -> dict[str, Estimates | str]:
        """Returns each agent's estimates, or why it has none. It may change the episode."""
        agents = agents_in(episode)
        if self._fault:
            return dict.fromkeys(agents, self._fault)
        try:
            if hasattr(first := next(iter(self._modules.values())), "dreamer_model"):
                return {SINGLE_AGENT: _of_world_model(first, episode)}
            connectors = self._connectors()
            estimates = [
                self._estimate_piece(piece, connectors) for piece in self._pieces_of(episode)
            ]
        except Exception as error:
            return dict.fromkeys(agents, _sentence("The learner's connectors failed", error))
        return {agent: _joined([piece[agent] for piece in estimates]) for agent in agents}

    def _connectors(self) -> ConnectorPipelineV2:
        """Returns the learner's connectors, with a row more for each agent's last observation."""
        pipeline = self._config.build_learner_connector(None, None)
        kept = [piece for piece in pipeline.connectors if not isinstance(piece, _NOT_NEEDED)]
        pipeline.connectors = [pieces.AddOneTsToEpisodesAndTruncate(), *kept]
        pipeline.append(NumpyToTensor(as_learner_connector=True))
        return pipeline

    def _pieces_of(self, episode: EpisodeType) -> Iterator[EpisodeType]:
        if isinstance(episode, MultiAgentEpisode) or len(episode) <= PIECE_STEPS:
            yield episode
            return
        lookback = max(self._config.episode_lookback_horizon, 1)
        for start in range(0, len(episode), PIECE_STEPS):
            steps = slice(start, min(start + PIECE_STEPS, len(episode)))
            piece = episode.slice(steps, len_lookback_buffer=lookback)
            piece.custom_data.update(episode.custom_data)
            yield piece

    def _estimate_piece(
        self, episode: EpisodeType, connectors: ConnectorPipelineV2
    ) -> dict[str, Estimates | str]:
        batches = connectors(rl_module=self._modules, batch={}, episodes=[episode], shared_data={})
        rows: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for agent, own in agents_in(episode).items():
            rows[own.module_id or DEFAULT_MODULE_ID][agent] = len(own)
        estimates: dict[str, Estimates | str] = {}
        for name, counts in rows.items():
            try:
                estimates |= self._estimate_module(name, batches[name], counts)
            except NoEstimate as reason:
                estimates |= dict.fromkeys(counts, str(reason))
            except Exception as error:
                estimates |= dict.fromkeys(counts, _sentence("Its critic failed", error))
        return estimates

    def _estimate_module(
        self, name: str, batch: Batch, counts: dict[str, int]
    ) -> dict[str, Estimates]:
        """`counts` has the number of rows of each agent, the one that was added included."""
        module = self._modules[name]
        has_q = hasattr(module, "compute_q_values")
        if not (has_q or hasattr(module, "compute_values")):
            raise NoEstimate(
                "Its module has no critic: it has neither compute_values nor compute_q_values."
            )
        if name in self._faults:
            raise NoEstimate(self._faults[name])
        ask = self._q_values if has_q else self._values
        passes = [ask(name, rows) for rows in _in_passes(batch)]
        columns = {key: torch.cat([found[key] for found in passes]) for key in passes[0]}
        columns["rewards"] = batch[Columns.REWARDS]
        # A recurrent module's rows are sequences, and each agent's last one is padded.
        length = batch[Columns.REWARDS].shape[1] if Columns.SEQ_LENS in batch else 1
        leading = batch[Columns.REWARDS].ndim
        flat = {key: rows.flatten(0, leading - 1).double().numpy() for key, rows in columns.items()}
        estimates, start = {}, 0
        for agent, count in counts.items():
            turns, last = slice(start, start + count - 1), start + count - 1
            estimates[agent] = Estimates(
                "q" if has_q else "value",
                flat["taken"][turns],
                float(flat["best"][last]),
                flat["rewards"][turns],
                flat["all"][turns] if "all" in flat else None,
            )
            start += -(-count // length) * length
        return estimates

    def _values(self, name: str, batch: Batch) -> dict[str, torch.Tensor]:
        module = self._modules[name]
        try:
            values = module.compute_values(dict(batch))
        except (LookupError, TypeError):
            # IMPALA and APPO always give the embeddings, which a shared encoder may have made.
            output = self._modules.forward_train({name: batch})[name]
            values = module.compute_values(batch, embeddings=output.get(Columns.EMBEDDINGS))
        values = values.reshape(batch[Columns.REWARDS].shape)
        return {"taken": values, "best": values}

    def _q_values(self, name: str, batch: Batch) -> dict[str, torch.Tensor]:
        """Returns the Q value of each action that was taken, and of the one that it thinks best."""
        module, shape = self._modules[name], batch[Columns.REWARDS].shape

        def q_of(actions: torch.Tensor) -> torch.Tensor:
            found = module.compute_q_values(batch | {Columns.ACTIONS: actions})
            return found[_Q_VALUES] if isinstance(found, dict) else found

        taken, best = batch[Columns.ACTIONS], _greedy_actions(module, batch)
        if isinstance(module.action_space, Discrete):
            every = q_of(taken).reshape(*shape, -1)
            of_taken, of_best = (
                every.gather(-1, actions.long().reshape(*shape, 1)).squeeze(-1)
                for actions in (taken, best)
            )
            return {"taken": of_taken, "best": of_best, "all": every}
        if issubclass(module.get_inference_action_dist_cls(), TorchSquashedGaussian):
            # Its greedy action is not squashed, and so is cut off on its way to the environment.
            taken, best = taken.clamp(-1, 1), best.clamp(-1, 1)
        return {"taken": q_of(taken).reshape(shape), "best": q_of(best).reshape(shape)}


def _greedy_actions(module: RLModule, batch: Batch) -> torch.Tensor:
    output = module.forward_inference(dict(batch))
    if Columns.ACTIONS not in output:
        distribution = module.get_inference_action_dist_cls()
        output = sample_actions(distribution, output[Columns.ACTION_DIST_INPUTS], explore=False)
    return output[Columns.ACTIONS]


def _in_passes(batch: Batch) -> Iterator[Batch]:
    """Yields the batch a few rows at a time, which keeps a convolution's activations small."""
    size = len(batch[Columns.REWARDS])
    for start in range(0, size, _PASS_ROWS):

        def cut(column: Any, rows: slice = slice(start, start + _PASS_ROWS)) -> Any:
            return column[rows] if np.shape(column)[:1] == (size,) else column

        yield {
            key: column if key == Columns.INFOS else tree.map_structure(cut, column)
            for key, column in batch.items()
        }


def _joined(pieces: list[Estimates | str]) -> Estimates | str:
    estimates = [piece for piece in pieces if isinstance(piece, Estimates)]
    if len(estimates) < len(pieces):
        return next(piece for piece in pieces if isinstance(piece, str))
    q_values = [piece.q_values for piece in estimates if piece.q_values is not None]
    return Estimates(
        estimates[0].kind,
        np.concatenate([piece.values for piece in estimates]),
        estimates[-1].after,
        np.concatenate([piece.rewards for piece in estimates]),
        np.concatenate(q_values) if q_values else None,
    )


def latent_states(episode: SingleAgentEpisode) -> dict[str, torch.Tensor]:
    """Returns the state of DreamerV3's world model from which it chose each action."""
    outputs = episode.extra_model_outputs[Columns.STATE_OUT]
    states = [outputs.get(turn) for turn in range(len(episode))]
    return {key: torch.as_tensor(np.stack([state[key] for state in states])) for key in states[0]}


def _of_world_model(module: RLModule, episode: SingleAgentEpisode) -> Estimates:
    """DreamerV3's critic reads the world model's state, and answers on a logarithmic scale."""
    from ray.rllib.utils.torch_utils import inverse_symlog

    states = latent_states(episode)
    last = module.world_model.forward_inference(
        observations=torch.as_tensor(episode.get_observations(-1)).float()[None, None],
        previous_states={key: rows[-1:] for key, rows in states.items()},
        is_first=torch.zeros(1),
    )
    h, z = (torch.cat([states[key], last[key]]) for key in ("h", "z"))
    values = inverse_symlog(module.critic(h=h, z=z)).double().numpy().ravel()
    return Estimates("value", values[:-1], values[-1], np.asarray(episode.get_rewards(), float))


def _sentence(what: str, error: Exception) -> str:
    return f"{what}. {type(error).__name__}: {error}"[:400]
