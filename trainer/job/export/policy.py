"""A module and its connectors as one function of named tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import tree
from numpy.typing import DTypeLike
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from trainer.envs import masking, masks, spaces
from trainer.envs.agents import Agent
from trainer.envs.interfaces import Space
from trainer.envs.wrappers.playback import Turn
from trainer.external.acting import network_of
from trainer.job.export import steps
from trainer.spec.model import Spec
from trainer.spec.observations import is_masked

FRAMES, AGENT = "frames", "agent"


@dataclass(frozen=True)
class Port:
    """One tensor of the model, whose first axis is the batch."""

    name: str
    example: np.ndarray
    """One item of a batch. For a state, it is the value at the start of an episode."""
    metadata: dict[str, Any]

    def to_data(self) -> dict[str, Any]:
        shape = ["batch", *self.example.shape]
        return {
            "name": self.name,
            "dtype": str(self.example.dtype),
            "shape": shape,
            **self.metadata,
        }


def _name(root: str, path: Sequence[str | int]) -> str:
    return ".".join([root, *map(str, path)])


def _observation_dtype(space: Space) -> DTypeLike | None:
    return np.float32 if np.issubdtype(space.dtype, np.floating) else space.dtype


def _ports_of(root: str, space: Space, dtype_of: Callable[[Space], DTypeLike | None]) -> list[Port]:
    """Returns a port for each leaf of the space, in RLlib's order."""
    ports = []
    for path, part in tree.flatten_with_path(get_base_struct_from_space(space)):
        metadata = {"role": root, "path": list(path), "space": spaces.to_data(part)}
        ports.append(Port(_name(root, path), np.zeros(part.shape, dtype_of(part)), metadata))
    return ports


def _state_port(name: str, initial: np.ndarray) -> Port:
    start = initial.tolist() if initial.any() else 0
    return Port(name, initial, {"role": "state", "initial": start, "next": f"next_{name}"})


class Policy(torch.nn.Module):
    """Maps raw observations, masks and states to greedy actions and the next states."""

    def __init__(
        self, runner: EnvRunner, module: RLModule, spec: Spec, agents: list[Agent]
    ) -> None:
        super().__init__()
        self.module, self.agents = module, agents
        agent = agents[0]
        self.network = network_of(runner, module)
        connectors = steps.connectors_of(runner)
        self.steps = list(steps.observation_steps(connectors, agents))
        self.decode = steps.action_step(runner, decodes=not spec.has_source)
        self.observation_structure = get_base_struct_from_space(agent.observation_space)
        self.action_spaces = tree.flatten(get_base_struct_from_space(agent.action_space))
        self.module_action_spaces = tree.flatten(get_base_struct_from_space(module.action_space))
        self.mask_size = masks.size_for(agent.action_space) if is_masked(spec, agent) else 0
        self.initial_state = module.get_initial_state() if module.is_stateful() else {}

        self.observations = _ports_of("observation", agent.observation_space, _observation_dtype)
        self.extra_inputs = []
        if self.mask_size and not masks.is_in(agent.observation_space):
            metadata: dict[str, Any] = {"role": masks.KEY}
            self.extra_inputs.append(Port(masks.KEY, np.ones(self.mask_size, np.float32), metadata))
        if len(agents) > 1 and any(isinstance(step, MeanStdFilter) for step in connectors):
            metadata = {"role": AGENT, "agents": [player.name for player in agents]}
            self.extra_inputs.append(Port(AGENT, np.zeros((), np.int64), metadata))
        self.states = [
            _state_port(_name("state", path), np.asarray(initial, np.float32))
            for path, initial in tree.flatten_with_path(self.initial_state)
        ]
        if any(type(connector) in steps.STACKING for connector in connectors):
            stacked = np.zeros(module.observation_space.shape, np.float32)
            self.states.append(_state_port(FRAMES, stacked))
        self.inputs = [*self.observations, *self.extra_inputs, *self.states]
        self.actions = _ports_of("action", agent.action_space, steps.action_dtype)

    @property
    def output_names(self) -> list[str]:
        next_states = [port.metadata["next"] for port in self.states]
        return [port.name for port in self.actions] + next_states

    def inputs_for(self, agent: Agent, turn: Turn) -> dict[str, np.ndarray]:
        """Returns the model's inputs for one turn, as a batch of one, without the states."""
        parts = zip(
            self.observations,
            tree.flatten_up_to(self.observation_structure, turn.observation),
            strict=True,
        )
        inputs = {port.name: np.asarray(value, port.example.dtype) for port, value in parts}
        for port in self.extra_inputs:
            if port.name == masks.KEY:
                legal = masks.read(None, turn.info, self.mask_size)
                inputs[port.name] = np.asarray(legal, port.example.dtype)
            else:
                inputs[port.name] = np.asarray(self.agents.index(agent), port.example.dtype)
        return {name: value[None] for name, value in inputs.items()}

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inputs = {port.name: tensor for port, tensor in zip(self.inputs, tensors, strict=True)}
        observation = raw = tree.unflatten_as(
            self.observation_structure, tensors[: len(self.observations)]
        )
        for step in self.steps:
            observation = step(observation, inputs.get(AGENT))
        next_frames = []
        if FRAMES in inputs:
            observation = torch.cat(
                [inputs[FRAMES][..., observation.shape[-1] :], observation.float()], dim=-1
            )
            next_frames.append(observation)
        batch = {Columns.OBS: observation}
        if self.mask_size:
            legal = inputs[masks.KEY] if masks.KEY in inputs else raw[masks.KEY]
            batch[masking.COLUMN] = legal.reshape(-1, self.mask_size).float()
        if self.initial_state:
            batch = tree.map_structure(lambda tensor: tensor[:, None], batch)
            states = [inputs[port.name] for port in self.states if port.name != FRAMES]
            batch[Columns.STATE_IN] = tree.unflatten_as(self.initial_state, states)
        output = self.network.forward_inference(batch)
        next_states = tree.flatten(output[Columns.STATE_OUT]) if self.initial_state else []
        return (*self._actions_in(output), *next_states, *next_frames)

    def _actions_in(self, output: dict[str, Any]) -> list[torch.Tensor]:
        chosen = output.get(Columns.ACTIONS)
        if chosen is None:
            distribution = self.module.get_inference_action_dist_cls()
            logits = output[Columns.ACTION_DIST_INPUTS]
            chosen = distribution.from_logits(logits).to_deterministic().sample()
        parts = (tensor[:, 0] if self.initial_state else tensor for tensor in tree.flatten(chosen))
        return [
            self.decode(*arguments)
            for arguments in zip(parts, self.module_action_spaces, self.action_spaces, strict=True)
        ]
