"""Connectors on the way from a module to its environment."""

from collections.abc import Sequence
from typing import Any

import tree
from gymnasium.spaces import Dict, Tuple
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import MultiRLModule

from trainer.envs.actions import module_space


class ModuleActionSpaces(ConnectorV2):
    """Tells the connectors after it, RLlib's scaling among them, which spaces the modules act in.

    `own` are the agents that a network of the user's own may play.
    """

    def __init__(self, *given: Any, several: bool, own: Sequence[Any], **options: Any) -> None:
        self.several, self.own = several, own
        super().__init__(*given, **options)

    def recompute_output_action_space(self, observations: Any, actions: Any) -> Any:
        if not self.several:
            return module_space(actions, is_own=bool(self.own))
        return Dict({a: module_space(space, is_own=a in self.own) for a, space in actions.items()})

    def __call__(self, *, batch: Any, **_: Any) -> Any:
        return batch


class DrawNestedActions(ConnectorV2):
    """Draws Dict and Tuple actions ahead of RLlib's `GetActions`, which then leaves them alone."""

    def __call__(self, *, rl_module: Any, batch: Any, explore: Any = None, **_: Any) -> Any:
        several = isinstance(rl_module, MultiRLModule)
        for name, output in batch.items() if several else [(None, batch)]:
            module = rl_module[name] if several else rl_module
            has_logits = Columns.ACTION_DIST_INPUTS in output and Columns.ACTIONS not in output
            if has_logits and isinstance(module.action_space, Dict | Tuple):
                use = "exploration" if explore else "inference"
                kind = getattr(module, f"get_{use}_action_dist_cls")()
                output |= drawn(kind, output[Columns.ACTION_DIST_INPUTS], explore=explore) | output
        return batch


def drawn(distribution_class: Any, logits: Any, *, explore: bool) -> dict[str, Any]:
    """Returns actions and their log-probabilities, each with the leading axes of the logits.

    RLlib's sum over the parts of a nested action broadcasts wrongly if there is a time axis, or if
    the action is greedy.
    """
    distribution = distribution_class.from_logits(logits.flatten(0, -2))
    actions = (distribution if explore else distribution.to_deterministic()).sample()
    logp = distribution.logp(actions) if explore else logits.new_zeros(logits.shape[:-1].numel())
    output = {Columns.ACTIONS: actions, Columns.ACTION_LOGP: logp}
    return tree.map_structure(lambda values: values.unflatten(0, logits.shape[:-1]), output)
