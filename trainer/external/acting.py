"""A module with its connectors, acting for any episodes at once.

RLlib's own pipelines cost several forward passes a call, and are made for a fixed set of
environments. This runs the connectors that the spec added, and does the batching itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import tree
from gymnasium.spaces import Discrete
from ray.rllib.connectors import env_to_module, module_to_env
from ray.rllib.connectors.common import BatchIndividualItems
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces import space_utils

from trainer import ray_internals
from trainer.envs import masking, masks
from trainer.envs.action_connectors import DrawNestedActions, ModuleActionSpaces, sample_actions
from trainer.envs.actions import decode, encode, normalize
from trainer.envs.agents import Agent

_BATCHING = (
    env_to_module.AddObservationsFromEpisodesToBatch,
    env_to_module.AddTimeDimToBatchAndZeroPad,
    env_to_module.AddStatesFromEpisodesToBatch,
    env_to_module.AgentToModuleMapping,
    env_to_module.NumpyToTensor,
    BatchIndividualItems,
    DrawNestedActions,
    ModuleActionSpaces,
    module_to_env.GetActions,
    module_to_env.TensorToNumpy,
    module_to_env.UnBatchToIndividualItems,
    module_to_env.ModuleToAgentUnmapping,
    module_to_env.RemoveSingleTsTimeRankFromBatch,
    module_to_env.NormalizeAndClipActions,
    module_to_env.ListifyDataForVectorEnv,
)


@dataclass(slots=True)
class Decision:
    action: Any
    """As the learner knows it."""
    for_client: Any
    """Within the space's bounds, as plain data."""
    outputs: dict[str, Any]


class Actor:
    def __init__(
        self, runner: Any, module: Any, agents: Sequence[Agent], *, is_masked: bool
    ) -> None:
        """`agents` are all that the module plays, and have like spaces."""
        self.module, self.config = module, runner.config
        self.agent = agent = agents[0]
        self.agent_ids = {player.name: player.id for player in agents}
        self.mask_size = masks.size_for(agent.action_space) * is_masked
        self.env_steps = 0
        """Of the run, for schedules of exploration."""
        self._all_legal = np.ones(self.mask_size, bool)
        self._structure = space_utils.get_base_struct_from_space(module.action_space)
        self._is_plain = isinstance(agent.action_space, Discrete) and not agent.action_space.start
        self._before = [
            each
            for each in ray_internals.connectors_to_module(runner)
            if type(each) not in _BATCHING
            and (not isinstance(each, masking.ReadActionMask) or each.taken_out)
        ]
        self._after = [
            c for c in ray_internals.connectors_to_env(runner) if type(c) not in _BATCHING
        ]
        self._filters = [c for c in self._before if isinstance(c, env_to_module.MeanStdFilter)]
        self.has_several_filters = bool(self._filters) and len(agents) > 1
        if isinstance(module, torch.nn.Module):
            # It never trains. RLlib would set each layer's mode twice for each forward pass.
            module.eval().eval = lambda: module
        self._initial = _arrays(module.get_initial_state()) if module.is_stateful() else None

    def new_episode(self, agent_id: Any) -> SingleAgentEpisode:
        episode = SingleAgentEpisode(
            observation_space=self.agent.observation_space, action_space=self.module.action_space
        )
        if self.config.is_multi_agent:  # The connectors then keep a filter for each agent.
            episode.agent_id, episode.multi_agent_episode_id = agent_id, episode.id_
        return episode

    def continued(self, episode: SingleAgentEpisode) -> SingleAgentEpisode:
        """Returns the episode's next chunk. RLlib's `cut` forgets which agent it is of."""
        chunk = episode.cut(max(self.config.episode_lookback_horizon, 1))
        chunk.agent_id = episode.agent_id
        chunk.multi_agent_episode_id = episode.multi_agent_episode_id
        return chunk

    def as_learnt(self, action: Any) -> Any:
        """From a client's action."""
        acts_in = self.module.action_space
        action = encode(self.agent.action_space, acts_in, action)
        return normalize(acts_in, action) if self.config.normalize_actions else action

    def observe(self, episodes: Sequence[Any], *, training: bool) -> dict[str, list[Any]]:
        """Passes each one's newest observation through the connectors. Call it once for each."""
        for each in self._filters:
            ray_internals.learn_statistics(each, training)
        return self._through(self._before, {}, episodes, training)

    @torch.inference_mode()
    def act(
        self, episodes: Sequence[Any], legal: Sequence[Any], *, training: bool
    ) -> list[Decision | None]:
        """Greedily, unless for training. `legal` has a mask for each, or None.

        A decision is None where the network's output is not finite.
        """
        explore = training and self.config.explore
        columns = self.observe(episodes, training=training)
        if Columns.OBS not in columns:
            columns[Columns.OBS] = [each.observations.data[-1] for each in episodes]
        if self.mask_size:
            columns[masking.COLUMN] = [self._all_legal if m is None else m for m in legal]
        output = self._forward(
            {name: _tensors(each) for name, each in columns.items()}, episodes, explore
        )
        output = {name: _arrays(each) for name, each in output.items()}
        if self._after:
            keyed: dict[str, Any] = {}
            for name, values in output.items():
                for episode, item in zip(episodes, _rows(values), strict=True):
                    self._after[0].add_batch_item(keyed, name, item, episode)
            columns = self._through(self._after, keyed, episodes, explore)
            output = {name: space_utils.batch(items) for name, items in columns.items()}
        actions = output.pop(Columns.ACTIONS)
        sound = np.ones(len(episodes), bool)
        for each in tree.flatten(output.get(Columns.ACTION_DIST_INPUTS, actions)):
            sound &= (each < np.inf).reshape(len(sound), -1).all(axis=1)  # A mask may give -inf.
        plain = self._for_clients(output.pop(Columns.ACTIONS_FOR_ENV, actions), sound)
        return [
            Decision(action, for_client, dict(zip(output, rest, strict=True))) if is_sound else None
            for is_sound, action, for_client, *rest in zip(
                sound, _rows(actions), plain, *map(_rows, output.values()), strict=True
            )
        ]

    def _through(
        self, connectors: list[Any], batch: Any, episodes: Sequence[Any], explore: bool
    ) -> dict[str, list[Any]]:
        given = {"rl_module": self.module, "episodes": episodes, "explore": explore}
        shared: dict[str, Any] = {}
        for connector in connectors:
            batch = connector(batch=batch, shared_data=shared, **given)
        return {
            name: items if isinstance(items, list) else [each[0] for each in items.values()]
            for name, items in batch.items()
        }

    def _forward(self, batch: Any, episodes: Sequence[Any], explore: bool) -> dict[str, Any]:
        module = self.module
        if self._initial is not None:
            batch = tree.map_structure(lambda each: each[:, None], batch)
            batch[Columns.STATE_IN] = _tensors([self._state_of(each) for each in episodes])
        if explore:
            output = module.forward_exploration(batch, t=self.env_steps)
        else:
            output = module.forward_inference(batch)
        if Columns.ACTIONS not in output:
            use = "exploration" if explore else "inference"
            kind = getattr(module, f"get_{use}_action_dist_cls")()
            output = output | _drawn(kind, output[Columns.ACTION_DIST_INPUTS], explore)
        if self._initial is not None:
            state = {Columns.STATE_OUT: output.pop(Columns.STATE_OUT)}
            output = tree.map_structure(lambda each: each[:, 0], output) | state
        return output

    def _state_of(self, episode: Any) -> Any:
        states = episode.extra_model_outputs.get(Columns.STATE_OUT)
        return self._initial if states is None else states.data[-1]

    def _for_clients(self, actions: Any, sound: np.ndarray) -> list[Any]:
        """Returns each sound action as plain data, in the agent's own action space."""
        if self._is_plain:
            return actions.tolist()
        if self.config.normalize_actions:
            actions = space_utils.unsquash_action(actions, self._structure)
        return [
            _plain(decode(self.agent.action_space, action)) if is_sound else None
            for action, is_sound in zip(_rows(actions), sound, strict=True)
        ]


def _drawn(kind: Any, logits: Any, explore: bool) -> dict[str, Any]:
    if kind is TorchCategorical and logits.ndim == 2:
        # Gumbel's trick. Building torch's distribution takes longer than the network does.
        logp = torch.log_softmax(logits, -1).numpy()
        actions = (logp + np.random.gumbel(size=logp.shape) if explore else logp).argmax(-1)
        return {Columns.ACTIONS: actions, Columns.ACTION_LOGP: logp[range(len(logp)), actions]}
    return sample_actions(kind, logits, explore=explore)


def _tensors(items: list[Any]) -> Any:
    if isinstance(items[0], dict | tuple):
        return tree.map_structure(lambda *parts: _tensors(list(parts)), *items)
    batch = np.array(items)
    return torch.from_numpy(batch.astype(np.float32) if batch.dtype in (float, bool) else batch)


def _arrays(values: Any) -> Any:
    if isinstance(values, dict | tuple):
        return tree.map_structure(_arrays, values)
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)


def _rows(values: Any) -> Any:
    return values if isinstance(values, np.ndarray) else space_utils.unbatch(values)


def _plain(action: Any) -> Any:
    return tree.map_structure(lambda each: each.tolist(), action)
