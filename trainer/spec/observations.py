"""What happens to observations on their way to the network: flatten, normalise, stack."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from trainer.envs.agents import Agent
from trainer.envs.spaces import to_data
from trainer.spec.catalog import Setting
from trainer.spec.kinds import Boolean, Number
from trainer.spec.model import Spec

NORMALIZE = "observations.normalize"
FRAME_STACK = "observations.frame_stack"
SETTINGS = {
    NORMALIZE: Setting(
        NORMALIZE,
        Boolean(),
        False,
        "Subtract the running mean and divide by the running standard deviation (MeanStdFilter).",
        first=True,
    ),
    FRAME_STACK: Setting(
        FRAME_STACK,
        Number(1, 64, whole=True),
        1,
        "How many of the latest observations the network sees at once.",
        first=True,
    ),
}

_FOR_RUNNERS = "ray.rllib.connectors.env_to_module"


@dataclass(frozen=True)
class Connector:
    """Named rather than held, so that it can also be written into a script."""

    module: str
    name: str
    arguments: dict[str, Any]

    def build(self) -> Any:
        return getattr(importlib.import_module(self.module), self.name)(**self.arguments)


@dataclass(frozen=True)
class Connectors:
    for_runners: list[Connector]
    for_learners: list[Connector]
    lookback: int = 1
    """How many steps of its past an episode must keep when it is cut."""


def is_image(space: Any) -> bool:
    return isinstance(space, Box) and len(space.shape) == 3


def needs_flattening(space: Any) -> bool:
    """RLlib's networks take images, and vectors of floats."""
    is_vector = isinstance(space, Box) and len(space.shape) == 1
    return not (is_image(space) or (is_vector and np.issubdtype(space.dtype, np.floating)))


def connectors_of(spec: Spec, agents: Sequence[Agent]) -> Connectors:
    several: dict[str, Any] = {"multi_agent": True} if spec.mapping else {}
    runners, learners = [], []
    if flattened := [agent.name for agent in agents if needs_flattening(agent.observation_space)]:
        only = {"agent_ids": flattened} if len(flattened) < len(agents) else {}
        runners.append(Connector(_FOR_RUNNERS, "FlattenObservations", several | only))
        if spec.is_offline:
            recorded = {"space": to_data(agents[0].observation_space)}
            learners.append(Connector("trainer.envs.connectors", "FlattenRecorded", recorded))
    if spec.get(NORMALIZE):
        runners.append(Connector(_FOR_RUNNERS, "MeanStdFilter", several))
    frames = {"num_frames": spec.get(FRAME_STACK, 1)}
    if frames["num_frames"] == 1:
        return Connectors(runners, learners)
    spaces = [agent.observation_space for agent in agents]
    grey = all(is_image(space) and (space.shape or ())[-1] == 1 for space in spaces)
    if not grey or spec.effective("training.replay_buffer_config.type"):
        runners.append(Connector("trainer.envs.connectors", "StackFrames", frames))
        return Connectors(runners, learners)
    # RLlib's pair sends each frame to the learner once, and stacks again there.
    frames |= several
    runners.append(Connector(f"{_FOR_RUNNERS}.frame_stacking", "FrameStackingEnvToModule", frames))
    for_learners = "ray.rllib.connectors.learner.frame_stacking"
    learners.append(Connector(for_learners, "FrameStackingLearner", frames))
    return Connectors(runners, learners, lookback=frames["num_frames"] - 1)
