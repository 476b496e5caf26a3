"""A module and its connectors as one function of named tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from trainer.envs import masking, masks, spaces
from trainer.envs.agents import Agent
from trainer.envs.tap import Turn
from trainer.job.export import steps
from trainer.spec.model import Spec
from trainer.spec.observations import NORMALIZE, frames_of, is_masked

FRAMES, AGENT = "frames", "agent"


@dataclass(frozen=True)
class Port:
    """One tensor of the model, whose first axis is the batch."""

    name: str
    example: np.ndarray
    """One item. For a state, its value at the start of an episode."""
    about: dict[str, Any]

    def to_data(self) -> dict[str, Any]:
        shape = ["batch", *self.example.shape]
        return {"name": self.name, "dtype": str(self.example.dtype), "shape": shape, **self.about}


def _name(root: str, path: Sequence[Any]) -> str:
    return ".".join([root, *map(str, path)])


def _observation_dtype(space: Any) -> Any:
    return np.float32 if np.issubdtype(space.dtype, np.floating) else space.dtype


def _ports_of(root: str, space: Any, dtype_of: Callable[[Any], Any]) -> list[Port]:
    """One for each part of a Dict or a Tuple, in RLlib's order."""
    ports = []
    for path, part in tree.flatten_with_path(get_base_struct_from_space(space)):
        about = {"role": root, "path": list(path), "space": spaces.to_data(part)}
        ports.append(Port(_name(root, path), np.zeros(part.shape, dtype_of(part)), about))
    return ports


def _state_port(name: str, initial: np.ndarray) -> Port:
    start = initial.tolist() if initial.any() else 0
    return Port(name, initial, {"role": "state", "initial": start, "next": f"next_{name}"})


class Policy(torch.nn.Module):
    """Acts greedily."""

    def __init__(self, module: Any, spec: Spec, connectors: list[Any], agents: list[Agent]) -> None:
        super().__init__()
        self.module, self.agents, agent = module, agents, agents[0]
        self.steps = list(steps.observation_steps(spec, connectors, agents))
        self.is_normalised = spec.effective("environment.normalize_actions")
        self.sees = get_base_struct_from_space(agent.observation_space)
        self.does = tree.flatten(get_base_struct_from_space(agent.action_space))
        self.acts_in = tree.flatten(get_base_struct_from_space(module.action_space))
        self.mask_size = masks.size_for(agent.action_space) * is_masked(spec, agent)
        self.memory = module.get_initial_state() if module.is_stateful() else {}

        self.observations = _ports_of("observation", agent.observation_space, _observation_dtype)
        self.others = []
        if self.mask_size and not masks.is_in(agent.observation_space):
            about = {"role": masks.KEY}
            self.others.append(Port(masks.KEY, np.ones(self.mask_size, np.float32), about))
        if spec.get(NORMALIZE) and len(agents) > 1:
            about = {"role": AGENT, "agents": [each.name for each in agents]}  # type: ignore[dict-item]
            self.others.append(Port(AGENT, np.zeros((), np.int64), about))
        self.states = [
            _state_port(_name("state", path), np.asarray(each, np.float32))
            for path, each in tree.flatten_with_path(self.memory)
        ]
        if frames_of(spec) > 1:
            stacked = np.zeros(module.observation_space.shape, np.float32)
            self.states.append(_state_port(FRAMES, stacked))
        self.inputs = [*self.observations, *self.others, *self.states]
        self.actions = _ports_of("action", agent.action_space, steps.action_dtype)

    @property
    def output_names(self) -> list[str]:
        return [*(each.name for each in self.actions), *(s.about["next"] for s in self.states)]

    def given(self, agent: Agent, turn: Turn) -> dict[str, np.ndarray]:
        """A batch of one, less the state."""
        parts = zip(self.observations, tree.flatten_up_to(self.sees, turn.observation), strict=True)
        found = {port.name: np.asarray(each, port.example.dtype) for port, each in parts}
        for port in self.others:
            is_mask = port.name == masks.KEY
            value = (
                masks.read(None, turn.info, self.mask_size) if is_mask else self.agents.index(agent)
            )
            found[port.name] = np.asarray(value, port.example.dtype)
        return {name: each[None] for name, each in found.items()}

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        given = {port.name: each for port, each in zip(self.inputs, tensors, strict=True)}
        seen = raw = tree.unflatten_as(self.sees, tensors[: len(self.observations)])
        for step in self.steps:
            seen = step(seen, given.get(AGENT))
        kept = []
        if FRAMES in given:
            seen = torch.cat([given[FRAMES][..., seen.shape[-1] :], seen.float()], dim=-1)
            kept.append(seen)
        batch = {Columns.OBS: seen}
        if self.mask_size:
            legal = given[masks.KEY] if masks.KEY in given else raw[masks.KEY]
            batch[masking.COLUMN] = legal.reshape(-1, self.mask_size).float()
        if self.memory:
            batch = tree.map_structure(lambda each: each[:, None], batch)
            before = [given[port.name] for port in self.states if port.name != FRAMES]
            batch[Columns.STATE_IN] = tree.unflatten_as(self.memory, before)
        output = self.module.forward_inference(batch)
        remembered = tree.flatten(output[Columns.STATE_OUT]) if self.memory else []
        return (*self._actions_in(output), *remembered, *kept)

    def _actions_in(self, output: dict[str, Any]) -> list[Any]:
        chosen = output.get(Columns.ACTIONS)
        if chosen is None:
            distribution = self.module.get_inference_action_dist_cls()
            logits = output[Columns.ACTION_DIST_INPUTS]
            chosen = distribution.from_logits(logits).to_deterministic().sample()
        parts = (each[:, 0] if self.memory else each for each in tree.flatten(chosen))
        return [
            steps.decoded(*part, is_normalised=self.is_normalised)
            for part in zip(parts, self.acts_in, self.does, strict=True)
        ]
