"""Makes a module honour action masks, whatever else is done to its observations.

The mask travels beside the observation, in a column of its own. The module also gives it out, so
that it is stored with the episode and comes back in the train batch.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Dict
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.core.rl_module.apis import TARGET_NETWORK_ACTION_DIST_INPUTS
from ray.rllib.utils.typing import EpisodeType

from trainer.envs import masks
from trainer.envs.agents import SINGLE_AGENT
from trainer.envs.interfaces import AgentID, Space

COLUMN = "legal_actions"
_NEVER = -1e9
"""The logit of an illegal action. Minus infinity would make the entropy NaN."""


class ReadActionMask(ConnectorV2):
    """Reads each agent's mask from its observation or info, and adds it to the batch."""

    def __init__(
        self,
        *args: object,
        sizes: Mapping[AgentID, int],
        taken_out: Sequence[AgentID],
        **kwargs: object,
    ) -> None:
        """`sizes` holds masks' lengths. Agents in `taken_out` lose it from their observations."""
        self.sizes, self.taken_out = sizes, taken_out
        super().__init__(*args, **kwargs)

    def recompute_output_observation_space(self, observations: Any, actions: Space) -> Space:
        if SINGLE_AGENT in self.sizes:
            return masks.without_mask(observations) if self.taken_out else observations
        return Dict(
            {
                agent: masks.without_mask(space) if agent in self.taken_out else space
                for agent, space in observations.items()
            }
        )

    def __call__(
        self, *, batch: dict[str, Any], episodes: list[EpisodeType], **_: object
    ) -> dict[str, Any]:
        for episode in self.single_agent_episode_iterator(episodes):
            agent = SINGLE_AGENT if episode.agent_id is None else episode.agent_id
            if agent not in self.sizes:
                continue
            observation = episode.get_observations(-1)
            legal = masks.read(observation, episode.get_infos(-1), self.sizes[agent])
            self.add_batch_item(batch, COLUMN, legal.astype(np.float32), episode)
            if agent in self.taken_out:
                episode.set_observations(at_indices=-1, new_data=masks.without_mask(observation))
                space = self.observation_space
                episode.observation_space = space if episode.agent_id is None else space[agent]
        return batch


def _masking(method: str, logits_key: str) -> Callable[..., dict[str, Any]]:
    """Returns a version of one of a module's forward methods that masks the logits."""

    def forward(self: RLModule, batch: dict[str, Any], **kwargs: object) -> dict[str, Any]:
        legal = batch.get(COLUMN)
        output = getattr(self.unmasked, method)(self, batch, **kwargs)
        if not isinstance(self, MultiRLModule):
            return _masked_output(output, logits_key, legal)
        # The user's own may reach its modules' networks by other ways than their masked methods.
        return {
            name: _masked_output(part, logits_key, batch.get(name, {}).get(COLUMN))
            for name, part in output.items()
        }

    return forward


def _masked_output(output: dict[str, Any], logits_key: str, legal: Any) -> dict[str, Any]:
    if legal is None or logits_key not in output or Columns.ACTIONS in output:
        return output  # A module that draws its own actions must mask them itself.
    return output | {logits_key: output[logits_key].masked_fill(legal < 0.5, _NEVER), COLUMN: legal}


@cache
def masked(module_class: type[RLModule]) -> type[RLModule]:
    """Returns a subclass that gives an illegal action no chance, in sampling and in training."""
    logits_keys = {
        f"forward_{phase}": Columns.ACTION_DIST_INPUTS
        for phase in ("inference", "exploration", "train")
    }
    if hasattr(module_class, "forward_target"):
        logits_keys["forward_target"] = TARGET_NETWORK_ACTION_DIST_INPUTS
    members: dict[str, object] = {
        method: _masking(method, key) for method, key in logits_keys.items()
    }
    members |= {"unmasked": module_class, "__module__": __name__}
    metaclass: type = type(module_class)
    return metaclass(module_class.__name__, (module_class,), members)
