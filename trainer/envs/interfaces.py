"""The types of environments, and of what passes in and out of them."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, TypeAlias

import gymnasium

if TYPE_CHECKING:
    from pettingzoo import AECEnv, ParallelEnv

AgentID: TypeAlias = Hashable

Space: TypeAlias = gymnasium.Space[Any]
SpacePair: TypeAlias = tuple[Space, Space]
"""An observation space and an action space."""

GymEnv: TypeAlias = gymnasium.Env[Any, Any]
"""RLlib's `MultiAgentEnv` is one too."""
GymWrapper: TypeAlias = gymnasium.Wrapper[Any, Any, Any, Any]
RawEnv: TypeAlias = "GymEnv | ParallelEnv | AECEnv"
"""An environment as its author wrote it, before `adapters.for_rllib`."""

ResetResult: TypeAlias = tuple[Any, dict[Any, Any]]
"""The observation and the info. With several agents, each is a dict by agent."""
StepResult: TypeAlias = tuple[Any, Any, Any, Any, dict[Any, Any]]
"""The observation, reward, terminated, truncated and info, likewise."""
