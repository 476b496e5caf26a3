"""What an env runner's connectors do to observations and actions, written again in torch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import tree
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.numpy import SMALL_NUMBER
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from trainer.envs import masks
from trainer.envs.agents import SINGLE_AGENT, Agent
from trainer.envs.connectors import ScaleImages
from trainer.envs.masking import ReadActionMask
from trainer.spec.model import Spec
from trainer.spec.observations import is_flattened

Step = Callable[[Any, Any], Any]
"""From a batch of observations, and the index of each one's agent, to the next form of it."""


def observation_steps(spec: Spec, connectors: Sequence[Any], agents: list[Agent]) -> Iterator[Step]:
    """`agents` have like spaces. Frames are stacked last, and are left to the caller."""
    agent, several = agents[0], agents[0].id != SINGLE_AGENT
    for connector in connectors:
        arriving = connector.input_observation_space
        if isinstance(connector, ReadActionMask) and agent.id in connector.taken_out:
            yield lambda seen, _: masks.less_the_mask(seen)
        elif type(connector).__name__ == "FlattenObservations":
            space = arriving[agent.id] if several else arriving
            if is_flattened(spec, Agent(agent.id, space, agent.action_space)):
                yield _flattening(space)
        elif isinstance(connector, ScaleImages) and agent.id in connector.agent_ids:
            yield _scaling(arriving[agent.id] if several else arriving)
        elif isinstance(connector, MeanStdFilter):
            state = connector.get_state()
            yield _normalising([state[each.id if several else None] for each in agents])


def _flattening(space: Any) -> Step:
    parts = tree.flatten(get_base_struct_from_space(space))

    def flat(values: Any, part: Any) -> list[Any]:
        if isinstance(part, Discrete | MultiDiscrete):
            sizes = np.ravel(part.n if isinstance(part, Discrete) else part.nvec).tolist()
            columns = values.reshape(-1, len(sizes)).long()
            return [(columns[:, i, None] == torch.arange(n)).float() for i, n in enumerate(sizes)]
        return [values.reshape(-1, int(np.prod(part.shape))).float()]

    def step(seen: Any, _: Any) -> Any:
        pairs = zip(tree.flatten(seen), parts, strict=True)
        return torch.cat([piece for pair in pairs for piece in flat(*pair)], dim=1)

    return step


def _scaling(space: Box) -> Step:
    low, high = float(space.low.min()), float(space.high.max())
    return lambda seen, _: (seen.float() - low) / (high - low or 1)


def _normalising(filters: list[dict[str, Any]]) -> Step:
    """Each agent has a filter of its own."""
    stats = [RunningStat.from_state(each["running_stats"][0]) for each in filters]
    mean = torch.tensor(np.stack([each.mean for each in stats]), dtype=torch.float32)
    spread = torch.tensor(np.stack([each.std + SMALL_NUMBER for each in stats]))
    limit = filters[0]["clip_by_value"]

    def step(seen: Any, agent: Any) -> Any:
        row = 0 if agent is None else agent
        return ((seen.float() - mean[row]) / spread[row].float()).clamp(-limit, limit)

    return step


def in_bounds(action: Any, space: Any, *, is_normalised: bool) -> Any:
    """Where RLlib would neither scale nor clip an action, it is clipped all the same."""
    if not isinstance(space, Box):
        return action
    low, high = (torch.tensor(each, dtype=torch.float32) for each in (space.low, space.high))
    action = action.reshape(-1, *space.shape)
    if is_normalised and space.is_bounded():
        action = low + (action + 1) * (high - low) / 2
    return torch.minimum(torch.maximum(action, low), high)
