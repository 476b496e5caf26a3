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
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    MultiAgentObservationPreprocessor,
)
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.distribution import Distribution
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces import space_utils
from ray.rllib.utils.typing import TensorStructType

from trainer import ray_internals
from trainer.envs import masking, masks
from trainer.envs.action_connectors import (
    DrawNestedActions,
    ModuleActionSpaces,
    action_distribution_class,
    sample_actions,
)
from trainer.envs.actions import decode, encode, normalize
from trainer.envs.agents import Agent
from trainer.envs.central_critic import NoteAllObservations
from trainer.envs.connectors import BeforeFilter
from trainer.envs.interfaces import AgentID
from trainer.user_code import CodeError

PLUMBING = (
    env_to_module.AddObservationsFromEpisodesToBatch,
    env_to_module.AddTimeDimToBatchAndZeroPad,
    env_to_module.AddStatesFromEpisodesToBatch,
    env_to_module.AgentToModuleMapping,
    env_to_module.NumpyToTensor,
    BatchIndividualItems,
    BeforeFilter,
    DrawNestedActions,
    ModuleActionSpaces,
    NoteAllObservations,
    module_to_env.GetActions,
    module_to_env.TensorToNumpy,
    module_to_env.UnBatchToIndividualItems,
    module_to_env.ModuleToAgentUnmapping,
    module_to_env.RemoveSingleTsTimeRankFromBatch,
    module_to_env.NormalizeAndClipActions,
    module_to_env.ListifyDataForVectorEnv,
)
"""These change nothing, or batch, draw and scale, which `Actor` and an export do themselves."""


@dataclass(slots=True)
class Decision:
    action: Any
    """The action in the module's space, as the learner needs it."""
    for_client: object
    """The action in the agent's own space, as JSON data."""
    outputs: dict[str, Any]
    """The module's other outputs, such as the action's log-probability."""


class _WithinMultiModule(torch.nn.Module):
    """Runs a module through a MultiRLModule of the user's own, which may share an encoder."""

    def __init__(self, multi_module: MultiRLModule, name: str) -> None:
        super().__init__()
        self._name, self._run_in = name, [multi_module]  # In a list, torch leaves it alone.
        parts = (part for part in multi_module.values() if isinstance(part, torch.nn.Module))
        self.parts = torch.nn.ModuleList(parts)

    def forward_inference(self, batch: dict[str, Any]) -> dict[str, Any]:
        return self._run_in[0].forward_inference({self._name: batch})[self._name]

    def forward_exploration(self, batch: dict[str, Any], **kwargs: object) -> dict[str, Any]:
        return self._run_in[0].forward_exploration({self._name: batch}, **kwargs)[self._name]


def network_of(runner: EnvRunner, module: RLModule) -> RLModule | _WithinMultiModule:
    """Returns what has the forward passes that the runner makes for one of its modules."""
    if runner.module is module or type(runner.module) is MultiRLModule:
        return module
    name = next(name for name, part in runner.module.items() if part is module)
    return _WithinMultiModule(runner.module, name)


class Actor:
    """Chooses the next action of many episodes in one forward pass."""

    def __init__(
        self,
        runner: EnvRunner,
        module: RLModule,
        agents: Sequence[Agent],
        *,
        is_masked: bool,
        decodes: bool = True,
    ) -> None:
        """`agents` are all that the module plays. They have the same spaces.

        Without `decodes`, actions go out as RLlib gives them to an environment.
        """
        self.module, self.config, self._decodes = module, runner.config, decodes
        self._network = network_of(runner, module)
        self.agent = agent = agents[0]
        self.agent_ids = {player.name: player.id for player in agents}
        self.mask_size = masks.size_for(agent.action_space) if is_masked else 0
        self.env_steps = 0
        """The run's env steps so far, which exploration schedules read."""
        self._all_legal = np.ones(self.mask_size, bool)
        self._action_structure = space_utils.get_base_struct_from_space(module.action_space)
        self._needs_no_decoding = (
            isinstance(agent.action_space, Discrete) and not agent.action_space.start
        )
        self._to_module = [
            connector
            for connector in ray_internals.connectors_to_module(runner)
            if type(connector) not in PLUMBING
            and (not isinstance(connector, masking.ReadActionMask) or connector.taken_out)
        ]
        self._to_env = [
            connector
            for connector in ray_internals.connectors_to_env(runner)
            if type(connector) not in PLUMBING
        ]
        for connector in self._to_module:
            if isinstance(connector, MultiAgentObservationPreprocessor):
                name = type(connector).__name__
                raise CodeError(f"{name} needs all agents' observations, and a client sends one.")
        self._filters = [
            connector
            for connector in self._to_module
            if isinstance(connector, env_to_module.MeanStdFilter)
        ]
        self.has_several_filters = bool(self._filters) and len(agents) > 1
        if isinstance(module, torch.nn.Module):
            # It never trains. RLlib would set each layer's mode twice for each forward pass.
            module.eval().eval = lambda: module
        self._initial_state = _arrays(module.get_initial_state()) if module.is_stateful() else None

    def new_episode(self, agent_id: AgentID) -> SingleAgentEpisode:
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

    def encode_action(self, action: object) -> Any:
        """Returns a client's action as the module would have given it."""
        module_space = self.module.action_space
        action = encode(self.agent.action_space, module_space, action)
        return normalize(module_space, action) if self.config.normalize_actions else action

    def observe(
        self, episodes: Sequence[SingleAgentEpisode], *, training: bool
    ) -> dict[str, list[Any]]:
        """Passes each episode's newest observation through the connectors, and returns the columns.

        Call it only once for each observation, since connectors change it in place.
        """
        for observation_filter in self._filters:
            ray_internals.learn_statistics(observation_filter, training)
        return self._run_connectors(self._to_module, {}, episodes, training)

    @torch.inference_mode()
    def act(
        self,
        episodes: Sequence[SingleAgentEpisode],
        legal: Sequence[np.ndarray | None],
        *,
        training: bool,
    ) -> list[Decision | None]:
        """Returns a decision for each episode, or None where the network's output is not finite.

        It acts greedily unless `training`. `legal` has each episode's action mask, or None.
        """
        explore = training and self.config.explore
        columns = self.observe(episodes, training=training)
        if Columns.OBS not in columns:
            columns[Columns.OBS] = [episode.observations.data[-1] for episode in episodes]
        if self.mask_size:
            columns[masking.COLUMN] = [self._all_legal if mask is None else mask for mask in legal]
        batch = {name: _tensors(items) for name, items in columns.items()}
        output = self._forward(batch, episodes, explore)
        output = {name: _arrays(values) for name, values in output.items()}
        if self._to_env:
            by_episode: dict[str, Any] = {}
            for name, values in output.items():
                for episode, item in zip(episodes, _rows(values), strict=True):
                    self._to_env[0].add_batch_item(by_episode, name, item, episode)
            columns = self._run_connectors(self._to_env, by_episode, episodes, explore)
            output = {name: space_utils.batch(items) for name, items in columns.items()}
        actions = output.pop(Columns.ACTIONS)
        finite = np.ones(len(episodes), bool)
        for leaf in tree.flatten(output.get(Columns.ACTION_DIST_INPUTS, actions)):
            finite &= (leaf < np.inf).reshape(len(finite), -1).all(axis=1)  # A mask may give -inf.
        for_clients = self._for_clients(output.pop(Columns.ACTIONS_FOR_ENV, actions), finite)
        return [
            Decision(action, for_client, dict(zip(output, others, strict=True)))
            if is_finite
            else None
            for is_finite, action, for_client, *others in zip(
                finite, _rows(actions), for_clients, *map(_rows, output.values()), strict=True
            )
        ]

    def _run_connectors(
        self,
        connectors: list[ConnectorV2],
        batch: dict[str, Any],
        episodes: Sequence[SingleAgentEpisode],
        explore: bool,
    ) -> dict[str, list[Any]]:
        """Returns the batch after the connectors, with one item for each episode in a column."""
        arguments = {"rl_module": self.module, "episodes": episodes, "explore": explore}
        shared: dict[str, Any] = {}
        for connector in connectors:
            batch = connector(batch=batch, shared_data=shared, **arguments)
        return {
            name: items
            if isinstance(items, list)
            else [of_episode[0] for of_episode in items.values()]
            for name, items in batch.items()
        }

    def _forward(
        self, batch: dict[str, Any], episodes: Sequence[SingleAgentEpisode], explore: bool
    ) -> dict[str, Any]:
        module = self.module
        if self._initial_state is not None:
            batch = tree.map_structure(lambda leaf: leaf[:, None], batch)
            batch[Columns.STATE_IN] = _tensors([self._state_of(episode) for episode in episodes])
        if explore:
            output = self._network.forward_exploration(batch, t=self.env_steps)
        else:
            output = self._network.forward_inference(batch)
        if Columns.ACTIONS not in output:
            distribution_class = action_distribution_class(module, explore=explore)
            output = output | _sample_actions(
                distribution_class, output[Columns.ACTION_DIST_INPUTS], explore
            )
        if self._initial_state is not None:
            state = {Columns.STATE_OUT: output.pop(Columns.STATE_OUT)}
            output = tree.map_structure(lambda leaf: leaf[:, 0], output) | state
        return output

    def _state_of(self, episode: SingleAgentEpisode) -> TensorStructType:
        states = episode.extra_model_outputs.get(Columns.STATE_OUT)
        return self._initial_state if states is None else states.data[-1]

    def _for_clients(self, actions: TensorStructType, finite: np.ndarray) -> list[object]:
        """Returns each finite action as JSON data, in the agent's own action space."""
        if self._needs_no_decoding:
            return actions.tolist()
        if self.config.normalize_actions:
            actions = space_utils.unsquash_action(actions, self._action_structure)
        elif self.config.clip_actions and not self._decodes:
            actions = space_utils.clip_action(actions, self._action_structure)
        space = self.agent.action_space
        return [
            _to_lists(decode(space, action) if self._decodes else action) if is_finite else None
            for action, is_finite in zip(_rows(actions), finite, strict=True)
        ]


def _sample_actions(
    distribution_class: type[Distribution], logits: torch.Tensor, explore: bool
) -> dict[str, Any]:
    if distribution_class is TorchCategorical and logits.ndim == 2:
        # Gumbel's trick. Building torch's distribution takes longer than the network does.
        logp = torch.log_softmax(logits, -1).numpy()
        actions = (logp + np.random.gumbel(size=logp.shape) if explore else logp).argmax(-1)
        return {Columns.ACTIONS: actions, Columns.ACTION_LOGP: logp[range(len(logp)), actions]}
    return sample_actions(distribution_class, logits, explore=explore)


def _tensors(items: list[TensorStructType]) -> TensorStructType:
    """Stacks the items into a batch of tensors, nested as each item is."""
    if isinstance(items[0], dict | tuple):
        return tree.map_structure(lambda *parts: _tensors(list(parts)), *items)
    batch = np.array(items)
    return torch.from_numpy(batch.astype(np.float32) if batch.dtype in (float, bool) else batch)


def _arrays(values: TensorStructType) -> TensorStructType:
    if isinstance(values, dict | tuple):
        return tree.map_structure(_arrays, values)
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)


def _rows(values: TensorStructType) -> np.ndarray | list[TensorStructType]:
    return values if isinstance(values, np.ndarray) else space_utils.unbatch(values)


def _to_lists(action: TensorStructType) -> object:
    return tree.map_structure(lambda leaf: leaf.tolist(), action)
