"""What happens to observations on their way to the network: mask, reshape, normalise, stack."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from trainer.envs import masks
from trainer.envs.agents import Agent
from trainer.envs.interfaces import AgentID, Space
from trainer.envs.spaces import leaves_of, to_data
from trainer.spec.fields.catalog import MODEL, Setting, by_path
from trainer.spec.fields.value_types import Boolean, Choice, Either, Number

if TYPE_CHECKING:
    from ray.rllib.connectors.connector_v2 import ConnectorV2

    from trainer.spec.model import Spec

NORMALIZE = "observations.normalize"
FRAME_STACK = "observations.frame_stack"
ATARI = "observations.atari"
ATARI_SIZE = "observations.atari_size"
FLATTEN = "observations.flatten"
CHANNELS = "observations.channels"
ACTION_MASK = "observations.action_mask"
CENTRAL_CRITIC = "observations.central_critic"
REWARD_SCALE = "rewards.scale"
SETTINGS = by_path(
    Setting(
        NORMALIZE,
        Boolean(),
        False,
        "Subtract the running mean and divide by the running standard deviation (MeanStdFilter).",
        first=True,
    ),
    Setting(
        FRAME_STACK,
        Number(1, 64, whole=True),
        1,
        "How many of the latest observations the network sees at once.",
        first=True,
    ),
    Setting(
        CENTRAL_CRITIC,
        Boolean(),
        False,
        "With several agents and PPO, each value function sees all agents' observations, as in "
        "MAPPO. Each actor still sees only its own.",
        first=True,
    ),
    Setting(
        ATARI,
        Boolean(),
        False,
        "Atari's usual preprocessing. Up to 30 no-ops at the start, 4 frames to a step, small "
        "grey frames stacked by 4, and rewards clipped for learning. Returns are the scores of "
        "whole games.",
    ),
    Setting(ATARI_SIZE, Number(16, 210, whole=True), 84, "The side of a frame, in pixels."),
    Setting(
        ACTION_MASK,
        Boolean(),
        True,
        "Honour the environment's action mask, if it gives one.",
    ),
    Setting(
        FLATTEN,
        Either(Choice(("auto",)), Boolean()),
        "auto",
        "Whether each observation becomes one vector. With auto, that is so of all that "
        "RLlib's networks cannot take; for a network of your own, only of Discrete and "
        "MultiDiscrete ones.",
    ),
    Setting(
        CHANNELS,
        Choice(("auto", "first", "last")),
        "auto",
        "Which axis of an image holds its channels, for RLlib's networks. With auto, it is the "
        "first if that is the shortest.",
    ),
)

SMALLEST_IMAGE = 16
"""Anything with a shorter side is taken for a board, for which RLlib has no default filters."""

_OURS = "trainer.envs.connectors"
_CRITIC = "trainer.envs.central_critic"
_FOR_RUNNERS = "ray.rllib.connectors.env_to_module"


@dataclass(frozen=True)
class Connector:
    """Named rather than held, so that it can also be written into a script."""

    module: str
    name: str
    arguments: dict[str, Any]

    def build(self) -> ConnectorV2:
        return getattr(importlib.import_module(self.module), self.name)(**self.arguments)


@dataclass(frozen=True)
class Connectors:
    for_runners: list[Connector]
    for_learners: list[Connector]
    lookback: int = 1
    """How many steps of its past an episode must keep when it is cut."""


def is_image(space: Space) -> bool:
    return isinstance(space, Box) and len(space.shape) == 3


def frames_of(spec: Spec) -> int:
    return spec.get(FRAME_STACK, 4 if spec.get(ATARI) else 1)


def is_masked(spec: Spec, agent: Agent) -> bool:
    return agent.has_mask and spec.get(ACTION_MASK, True)


def has_own_network(spec: Spec, agent: Agent) -> bool:
    modules = spec.modules_for(agent.name) or [""]
    return any(
        spec.network_of(module).is_own for module in modules if spec.module(module).has_network
    )


def _is_left_alone(spec: Spec, agent: Agent) -> bool:
    """Returns whether the agent's observations reach the user's own network unchanged."""
    is_reshaped = spec.get(FLATTEN) is True or spec.get(NORMALIZE) or frames_of(spec) > 1
    return has_own_network(spec, agent) and not is_reshaped


def _has_channels_first(spec: Spec, agent: Agent) -> bool:
    """Returns whether the agent's images have their channels on the first axis.

    A small board such as (6, 7, 12) may have more channels than rows, unless it is square.
    """
    space, wish = agent.observation_space, spec.get(CHANNELS, "auto")
    if not is_image(space) or has_own_network(spec, agent) or spec.is_offline:
        return False
    channels, *sides = space.shape or ()
    has_sides = min(sides) >= SMALLEST_IMAGE or sides[0] == sides[1]
    return wish == "first" or (wish == "auto" and channels < min(sides) and has_sides)


def _suits_networks(space: Space) -> bool:
    """Returns whether RLlib's networks take the space's dtype.

    RLlib turns float64 into its networks' float32, and leaves any other dtype as it is.
    """
    return space.dtype in (np.float32, np.float64)


def is_flattened(spec: Spec, agent: Agent) -> bool:
    """Returns whether the agent's observations are made into one vector.

    RLlib's networks take images, and vectors of floats.
    """
    space, wish = agent.observation_space, spec.get(FLATTEN, "auto")
    is_vector = isinstance(space, Box) and len(space.shape) == 1
    if wish is False or (is_vector and _suits_networks(space)):
        return False
    if wish is True:
        return True
    if _is_left_alone(spec, agent):
        return isinstance(space, Discrete | MultiDiscrete)
    if not is_image(space):
        return True
    has_filters = spec.get(f"{MODEL}.conv_filters") or has_own_network(spec, agent)
    shape = space.shape or ()
    sides = shape[1:] if _has_channels_first(spec, agent) else shape[:2]
    return min(sides) < SMALLEST_IMAGE and not has_filters


def moves_channels(spec: Spec, agent: Agent) -> bool:
    return _has_channels_first(spec, agent) and not is_flattened(spec, agent)


def is_scaled(spec: Spec, agent: Agent) -> bool:
    space = agent.observation_space
    is_unfit = is_image(space) and not _suits_networks(space)
    is_raw = has_own_network(spec, agent) and not spec.get(NORMALIZE)
    return is_unfit and not (is_raw or is_flattened(spec, agent))


def _loses_its_mask(spec: Spec, agent: Agent) -> bool:
    is_inside = is_masked(spec, agent) and masks.is_in(agent.observation_space)
    return is_inside and not (_is_left_alone(spec, agent) or spec.code.named("connectors"))


def without_masks(spec: Spec, agents: Sequence[Agent]) -> list[Agent]:
    """Returns the agents with the observation spaces that `mask_connectors` leave them."""
    return [
        replace(agent, observation_space=masks.without_mask(agent.observation_space))
        if _loses_its_mask(spec, agent)
        else agent
        for agent in agents
    ]


def mask_connectors(spec: Spec, agents: Sequence[Agent]) -> list[Connector]:
    """Returns the connectors that read action masks.

    They run first, then the package's, then those of `connectors_of`.
    """
    sizes = {a.id: masks.size_for(a.action_space) for a in agents if is_masked(spec, a)}
    taken_out = [agent.id for agent in agents if _loses_its_mask(spec, agent)]
    arguments = {"sizes": sizes, "taken_out": taken_out}
    return [Connector("trainer.envs.masking", "ReadActionMask", arguments)] if sizes else []


def _rllib_can_flatten(space: Space) -> bool:
    """Returns whether RLlib's connector will do.

    It is preferred, so that a downloaded script needs nothing but RLlib.
    """
    choices = (part for _, part in leaves_of(space) if isinstance(part, Discrete | MultiDiscrete))
    return not any(np.any(part.start) or len(part.shape or ()) > 1 for part in choices)


def clips_rewards(spec: Spec) -> bool:
    clip = spec.get("environment.clip_rewards")
    return bool(spec.get(ATARI) if clip is None else clip)


def connectors_of(spec: Spec, agents: Sequence[Agent]) -> Connectors:
    several: dict[str, Any] = {"multi_agent": True} if spec.is_multi_agent else {}
    runners, learners = [], []
    if clips_rewards(spec):
        clip = spec.get("environment.clip_rewards")
        learners.append(Connector(_OURS, "ClipRewards", {"limit": None if clip is True else clip}))
    elif (factor := spec.get(REWARD_SCALE, 1)) != 1:
        learners.append(Connector(_OURS, "ScaleRewards", {"factor": factor}))
    if flattened := [agent.id for agent in agents if is_flattened(spec, agent)]:
        if all(_rllib_can_flatten(agent.observation_space) for agent in agents):
            only = {"agent_ids": flattened} if len(flattened) < len(agents) else {}
            runners.append(Connector(_FOR_RUNNERS, "FlattenObservations", several | only))
        else:
            runners.append(Connector(_OURS, "FlattenAnySpace", {"agent_ids": flattened}))
        if spec.is_offline:
            recorded = {"space": to_data(agents[0].observation_space)}
            learners.append(Connector(_OURS, "FlattenRecorded", recorded))
    if scaled := [agent.id for agent in agents if is_scaled(spec, agent)]:
        runners.append(Connector(_OURS, "ScaleImages", {"agent_ids": scaled}))
    if moved := [agent.id for agent in agents if moves_channels(spec, agent)]:
        runners.append(Connector(_OURS, "MoveChannelsLast", {"agent_ids": moved}))
    if spec.get(NORMALIZE):
        shapes = {agent.observation_space.shape or () for agent in agents}
        is_odd = len(shapes) > 1 or any(len(shape) > 1 for shape in shapes)
        if is_odd and not runners and spec.effective("env_runners.num_env_runners"):
            runners.append(Connector(_OURS, "BeforeFilter", {}))
        runners.append(Connector(_FOR_RUNNERS, "MeanStdFilter", several))
    frames = {"num_frames": frames_of(spec)}
    if frames["num_frames"] == 1:
        return Connectors(runners, learners)
    spaces = [agent.observation_space for agent in agents]
    grey = not (flattened or moved) and all(
        is_image(s) and (s.shape or ())[-1] == 1 for s in spaces
    )
    if not grey or spec.effective("training.replay_buffer_config.type"):
        runners.append(Connector(_OURS, "StackFrames", frames))
        return Connectors(runners, learners)
    # RLlib's pair sends each frame to the learner once, and stacks again there.
    frames |= several
    runners.append(Connector(f"{_FOR_RUNNERS}.frame_stacking", "FrameStackingEnvToModule", frames))
    for_learners = "ray.rllib.connectors.learner.frame_stacking"
    learners.append(Connector(for_learners, "FrameStackingLearner", frames))
    return Connectors(runners, learners, lookback=frames["num_frames"] - 1)


def with_central_critic(connectors: Connectors, seen: Sequence[Agent]) -> Connectors:
    """Adds the critic's connectors. `seen` are the agents with the spaces that the actors get."""
    sizes = {"sizes": observation_sizes(seen)}
    return replace(
        connectors,
        for_runners=[*connectors.for_runners, Connector(_CRITIC, "NoteAllObservations", sizes)],
        for_learners=[*connectors.for_learners, Connector(_CRITIC, "AddAllObservations", sizes)],
    )


def observation_sizes(agents: Sequence[Agent]) -> dict[AgentID, int]:
    """Returns how many numbers each agent's observation has, in the order of the agents' names."""
    in_order = sorted(agents, key=lambda agent: agent.name)
    return {agent.id: math.prod(agent.observation_space.shape or ()) for agent in in_order}
