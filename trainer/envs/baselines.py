"""A module with no network, which acts at random or always takes the same action."""

from copy import deepcopy
from typing import Any

import numpy as np
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModule
from ray.rllib.utils.spaces import space_utils

from trainer.envs import masking, masks, spaces
from trainer.envs.actions import normalize


class Baseline(RLModule):
    """A random or fixed policy. It is no torch module, since RLlib's optimizer needs parameters.

    It draws from NumPy's global generator, which RLlib seeds. A fixed action ignores the mask.
    """

    framework = "torch"  # RLlib's connectors need one module of a run to say so.

    def _forward(self, batch: dict[str, Any], **_: object) -> dict[str, Any]:
        batch_size = len(tree.flatten(batch[Columns.OBS])[0])
        legal = batch.get(masking.COLUMN)
        space = self.action_space
        if (fixed := self.model_config["action"]) is not None:
            actions = [spaces.element_of(space, fixed, "action")] * batch_size
        elif legal is not None:
            return {Columns.ACTIONS: masks.draw(space, np.asarray(legal.cpu()) > 0.5)}
        else:
            space = deepcopy(space)
            space.seed(np.random.randint(2**31))
            actions = [space.sample() for _ in range(batch_size)]
        if self.model_config["normalize_actions"]:  # RLlib will scale them from [-1, 1].
            actions = [normalize(space, action) for action in actions]
        return {Columns.ACTIONS: space_utils.batch(actions)}
