"""Connectors on the way from a module to its environment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import tree
from gymnasium.spaces import Dict, Tuple
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import MultiRLModule, RLModule

from trainer.envs.actions import module_space
from trainer.envs.interfaces import AgentID, Space

if TYPE_CHECKING:
    import torch
    from ray.rllib.core.distribution.distribution import Distribution


class ModuleActionSpaces(ConnectorV2):
    """Tells the connectors after it, RLlib's scaling among them, which spaces the modules act in.

    `several` is true in a multi-agent run. `own` lists the agents that a custom network may play.
    """

    def __init__(
        self, *args: object, several: bool, own: Sequence[AgentID], **kwargs: object
    ) -> None:
        self.several, self.own = several, own
        super().__init__(*args, **kwargs)

    def recompute_output_action_space(self, observations: Space, actions: Any) -> Space:
        if not self.several:
            return module_space(actions, is_own=bool(self.own))
        return Dict(
            {
                agent: module_space(space, is_own=agent in self.own)
                for agent, space in actions.items()
            }
        )

    def __call__(self, *, batch: dict[str, Any], **_: object) -> dict[str, Any]:
        return batch


class DrawNestedActions(ConnectorV2):
    """Draws Dict and Tuple actions ahead of RLlib's `GetActions`, which then leaves them alone."""

    def __call__(
        self,
        *,
        rl_module: RLModule,
        batch: dict[str, Any],
        explore: bool | None = None,
        **_: object,
    ) -> dict[str, Any]:
        if isinstance(rl_module, MultiRLModule):
            outputs = [(rl_module[module_id], output) for module_id, output in batch.items()]
        else:
            outputs = [(rl_module, batch)]
        for module, output in outputs:
            has_logits = Columns.ACTION_DIST_INPUTS in output and Columns.ACTIONS not in output
            if has_logits and isinstance(module.action_space, Dict | Tuple):
                distribution_class = action_distribution_class(module, explore=bool(explore))
                logits = output[Columns.ACTION_DIST_INPUTS]
                output |= sample_actions(distribution_class, logits, explore=bool(explore)) | output
        return batch


def action_distribution_class(module: RLModule, *, explore: bool) -> type[Distribution]:
    if explore:
        return module.get_exploration_action_dist_cls()
    return module.get_inference_action_dist_cls()


def sample_actions(
    distribution_class: type[Distribution], logits: torch.Tensor, *, explore: bool
) -> dict[str, Any]:
    """Returns actions and their log-probabilities, each with the leading axes of the logits.

    RLlib's sum over the parts of a nested action broadcasts wrongly if there is a time axis, or if
    the action is greedy.
    """
    distribution = distribution_class.from_logits(logits.flatten(0, -2))
    actions = (distribution if explore else distribution.to_deterministic()).sample()
    logp = distribution.logp(actions) if explore else logits.new_zeros(logits.shape[:-1].numel())
    output = {Columns.ACTIONS: actions, Columns.ACTION_LOGP: logp}
    return tree.map_structure(lambda values: values.unflatten(0, logits.shape[:-1]), output)
