"""Makes a module honour action masks, whatever else is done to its observations.

The mask travels beside the observation, in a column of its own. The module also gives it out, so
that it is stored with the episode and comes back in the train batch.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Dict
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import TARGET_NETWORK_ACTION_DIST_INPUTS

from trainer.envs import masks
from trainer.envs.agents import SINGLE_AGENT

COLUMN = "legal_actions"
_NEVER = -1e9
"""Not minus infinity, which would make the entropy NaN."""


class ReadActionMask(ConnectorV2):
    def __init__(
        self, *given: Any, sizes: Mapping[Any, int], taken_out: Sequence[Any], **options: Any
    ) -> None:
        """`sizes` is by agent. Those in `taken_out` no longer have the mask in what they see."""
        self.sizes, self.taken_out = sizes, taken_out
        super().__init__(*given, **options)

    def recompute_output_observation_space(self, observations: Any, actions: Any) -> Any:
        if SINGLE_AGENT in self.sizes:
            return masks.less_the_mask(observations) if self.taken_out else observations
        return Dict(
            {
                agent: masks.less_the_mask(space) if agent in self.taken_out else space
                for agent, space in observations.items()
            }
        )

    def __call__(self, *, batch: Any, episodes: Any, **_: Any) -> Any:
        for episode in self.single_agent_episode_iterator(episodes):
            agent = SINGLE_AGENT if episode.agent_id is None else episode.agent_id
            if agent not in self.sizes:
                continue
            seen = episode.get_observations(-1)
            legal = masks.read(seen, episode.get_infos(-1), self.sizes[agent])
            self.add_batch_item(batch, COLUMN, legal.astype(np.float32), episode)
            if agent in self.taken_out:
                episode.set_observations(at_indices=-1, new_data=masks.less_the_mask(seen))
                space: Any = self.observation_space
                episode.observation_space = space if episode.agent_id is None else space[agent]
        return batch


def _masking(method: str, logits: str) -> Any:
    def forward(self: Any, batch: Any, **options: Any) -> Any:
        legal = batch.get(COLUMN)
        output = getattr(self.unmasked, method)(self, batch, **options)
        if legal is None or logits not in output or Columns.ACTIONS in output:
            return output  # A module that draws its own actions answers for them.
        return output | {logits: output[logits].masked_fill(legal < 0.5, _NEVER), COLUMN: legal}

    return forward


@cache
def masked(module_class: Any) -> Any:
    """A subclass that gives an illegal action no chance, in sampling and in training."""
    logits = {
        f"forward_{use}": Columns.ACTION_DIST_INPUTS
        for use in ("inference", "exploration", "train")
    }
    if hasattr(module_class, "forward_target"):
        logits["forward_target"] = TARGET_NETWORK_ACTION_DIST_INPUTS
    members = {method: _masking(method, key) for method, key in logits.items()}
    members |= {"unmasked": module_class, "__module__": __name__}
    return type(module_class)(module_class.__name__, (module_class,), members)
