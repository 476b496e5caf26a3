"""How Ray starts its processes, for the head and for the fork server."""

import inspect
import shlex
import sys
from collections.abc import Callable
from typing import Any

MODULES = (
    *("ray._private.workers.default_worker", "ray.dashboard.modules.job.job_supervisor"),
    *("ray._private.arrow_serialization", "pyarrow.json", "pydantic.v1"),
)
"""What a worker imports as it starts, and a job's supervisor."""
SETUP_HOOK_VARIABLE = "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"
_CONTEXT = "--serialized-runtime-env-context="


def start_next_node_with(**parameters: object) -> None:
    """Sets parameters of the next `ray.init` for which it offers no argument."""
    from ray._private.parameter import RayParams

    defaults = {name: p.default for name, p in inspect.signature(RayParams).parameters.items()}
    if unknown := parameters.keys() - defaults.keys():
        raise TypeError(f"Ray has no parameter {unknown.pop()}.")
    RayParams.__init__.__defaults__ = tuple((defaults | parameters).values())


def load_in_next_dashboard(modules: list[str]) -> None:
    """Makes the next `ray.init` start only these modules of its dashboard. Each is a process."""
    from ray._private import ray_constants, services

    start = services.start_ray_process

    def start_process(command: list[str], process_type: str, *args: Any, **kwargs: Any) -> Any:
        if process_type == ray_constants.PROCESS_TYPE_DASHBOARD:
            command = [*command, f"--modules-to-load={','.join(modules)}"]
        return start(command, process_type, *args, **kwargs)

    services.start_ray_process = start_process


def variables_of_a_process() -> set[str]:
    """Returns what Ray gives a worker, a supervisor or a driver, and does not read on import."""
    from ray._private.accelerators import get_all_accelerator_managers

    return {
        *("RAY_JOB_ID", "RAY_RAYLET_PID", "RAY_NODE_ID", "RAY_worker_niceness", "SPT_NOENV"),
        *("RAY_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR", "RAY_LD_PRELOAD_ON_WORKERS"),
        *(SETUP_HOOK_VARIABLE, "PL_DISABLE_FORK"),
        *(f"RAY_EXPERIMENTAL_NOSET_{kind}_VISIBLE_DEVICES" for kind in ("CUDA", "CN", "ASCEND_RT")),
        *(kind.get_visible_accelerator_ids_env_var() for kind in get_all_accelerator_managers()),
    }


def is_a_supervisor(variables: dict[str, str]) -> bool:
    """Returns whether these are the variables of the worker that starts a job's command."""
    return {"RAY_worker_niceness", "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"} <= set(variables)


def apply_runtime_env(arguments: list[str]) -> tuple[list[str], str] | None:
    """Sets a worker's variables as `setup_worker.py` would, given the same arguments.

    Returns the arguments for Python, and the folder to change to, if any. Returns None if the
    runtime env asks for more than that, such as a virtual environment or a container.
    """
    from ray._private.runtime_env.context import RuntimeEnvContext
    from ray._private.utils import update_envs

    given = [word.removeprefix(_CONTEXT) for word in arguments if word.startswith(_CONTEXT)]
    context = RuntimeEnvContext.deserialize(given[0] if given else "{}")
    prefix = context.command_prefix
    changes_folder = len(prefix) == 3 and prefix[::2] == ["cd", "&&"]
    if (
        (prefix and not changes_folder)
        or context.py_executable != sys.executable
        or context.container
        or context.override_worker_entrypoint
        or any(word.startswith("--language=") and word != "--language=PYTHON" for word in arguments)
    ):
        return None
    update_envs(context.env_vars)
    rest = [word for word in arguments if not word.startswith((_CONTEXT, "--language="))]
    return rest, shlex.split(prefix[1])[0] if prefix else ""


def after_threads_are_set(call: Callable[[], None]) -> None:
    """Calls this whenever Ray has set OMP_NUM_THREADS to the CPUs of a task or an actor."""
    from ray._private import utils

    set_variables = utils.set_num_threads_env_vars_if_unset

    def set_and_call() -> list[str]:
        if names := set_variables():
            call()
        return names

    utils.set_num_threads_env_vars_if_unset = set_and_call


def set_process_title(title: str) -> None:
    from ray._raylet import setproctitle  # type: ignore[attr-defined]

    setproctitle(title)
