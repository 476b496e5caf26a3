"""Every use of a private name of Ray or RLlib. A test fails when an upgrade moves one."""

import inspect
from pathlib import Path
from typing import Any


def free_job_agent_port() -> None:
    """Let the next `ray.init` choose its job agent's port.

    It offers no argument for this, and a second head on the fixed port starts but takes no jobs.
    """
    from ray._private.parameter import RayParams

    parameters = list(inspect.signature(RayParams).parameters.values())
    position = [parameter.name for parameter in parameters].index("dashboard_agent_listen_port")
    defaults = [parameter.default for parameter in parameters]
    defaults[position] = 0
    RayParams.__init__.__defaults__ = tuple(defaults)


def keep_trial_folders_in(folder: Path) -> None:
    """Each Algorithm makes an empty trial folder, by default in the user's `~/ray_results`."""
    from ray.tune.trainable import trainable

    trainable.DEFAULT_STORAGE_PATH = str(folder)


def stop_reseeding(env_runner: Any) -> None:
    """Keep a runner from seeding its environments again at each later reset.

    With `batch_mode: complete_episodes`, every batch would begin from the same start states.
    """
    env_runner._seed = None


def model_defaults(config: Any) -> dict[str, Any]:
    """What an algorithm puts into `model_config` of its own accord."""
    return dict(config._model_config_auto_includes)
