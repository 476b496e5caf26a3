"""Puts weights into one module of a built Algorithm, wherever that module is."""

from __future__ import annotations

import copy
from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, Any

from trainer.job import inspection

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm
    from ray.rllib.core.learner.learner import Learner
    from ray.rllib.env.env_runner import EnvRunner


def of(algorithm: Algorithm, module: str) -> dict[str, Any]:
    """Returns a copy of the module's weights. A local learner gives views of its own tensors."""
    state = algorithm.learner_group.get_state(components=f"learner/rl_module/{module}")
    return copy.deepcopy(state["learner"]["rl_module"][module])


def give(algorithm: Algorithm, module: str, weights: dict[str, Any]) -> None:
    """Sets the module's weights in every learner and env runner.

    `sync_weights` will not do: runners ignore it unless the learner has made another update.
    """
    set_weights = partial(_set, module, weights)
    inspection.answers(algorithm.learner_group.foreach_learner(set_weights))
    for group in filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)):
        group.foreach_env_runner(set_weights)


def _set(module: str, weights: dict[str, Any], holder: Learner | EnvRunner) -> None:
    holder.module[module].set_state(weights)


def allow_idle_updates(algorithm: Algorithm) -> None:
    """Skips the sync of weights after an update of no module, in which RLlib raises KeyError."""
    if runners := algorithm.env_runner_group:
        sync = runners.sync_weights

        def sync_unless_empty(policies: Collection[str] | None = None, **kwargs: object) -> None:
            if policies is None or policies:
                sync(policies, **kwargs)

        runners.sync_weights = sync_unless_empty
