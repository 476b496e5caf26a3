"""Puts weights into one module of a built Algorithm, wherever that module is."""

import copy
from functools import partial
from typing import Any

from trainer.job import inspection


def of(algorithm: Any, module: str) -> dict[str, Any]:
    """A copy: a learner in this process hands out views of its own tensors."""
    state = algorithm.learner_group.get_state(components=f"learner/rl_module/{module}")
    return copy.deepcopy(state["learner"]["rl_module"][module])


def give(algorithm: Any, module: str, weights: dict[str, Any]) -> None:
    """Not by `sync_weights`, which runners ignore unless the learner has made another update."""
    setting = partial(_set, module, weights)
    inspection.answers(algorithm.learner_group.foreach_learner(setting))
    for group in filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)):
        group.foreach_env_runner(setting)


def _set(module: str, weights: dict[str, Any], holder: Any) -> None:
    holder.module[module].set_state(weights)


def allow_idle_updates(algorithm: Any) -> None:
    """RLlib raises KeyError as it syncs the weights after an update of no module."""
    if runners := algorithm.env_runner_group:
        sync = runners.sync_weights

        def sync_any(policies: Any = None, **options: Any) -> None:
            if policies is None or policies:
                sync(policies, **options)

        runners.sync_weights = sync_any
