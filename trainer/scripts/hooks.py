"""Hooks into Ray and RLlib as they are imported, in each process of a script.

Nothing is added to the script's config, so the checkpoints that it saves load without rlweb.
This module loads in every process as it starts, so it imports the rest only when that is needed.
"""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from trainer.job.garbage import collect_less
from trainer.outputs import announcing
from trainer.scripts import context

_FOR_THE_DRIVER = {
    *("runtime_env", "job_config", "namespace", "ignore_reinit_error", "log_to_driver"),
    *("configure_logging", "logging_level", "logging_format", "logging_config"),
}
"""The arguments of `ray.init` that do not describe a cluster to start or to join."""
_FOR_THE_CLUSTER = ("RAY_", "_RAY_", "__RAY_", "CUDA_VISIBLE_DEVICES")
"""The beginnings of the variables that do describe one."""
_VARIABLES_AT_START = dict(os.environ)


@functools.cache
def install() -> None:
    sys.excepthook = functools.partial(_print_uncaught, sys.excepthook)
    register_post_import_hook(_hook_own_ray if context.current().folder else _hook_ray, "ray")
    register_post_import_hook(_hook_algorithm, "ray.rllib.algorithms.algorithm")
    if not context.current().folder:
        register_post_import_hook(_hook_tune, "ray.tune.tune")
    for module, name in (
        ("single_agent_env_runner", "SingleAgentEnvRunner"),
        ("multi_agent_env_runner", "MultiAgentEnvRunner"),
    ):
        register_post_import_hook(functools.partial(_hook_runner, name), f"ray.rllib.env.{module}")


def _print_uncaught(
    usual: Callable[..., Any], kind: type, error: BaseException, trace: Any
) -> None:
    """Prints a refusal as its message alone, since its traceback would show only rlweb's code."""
    from trainer.user_code import CodeError

    if isinstance(error, CodeError):
        print(f"{context.REFUSED}{' '.join(str(error).split())}", file=sys.stderr)
    else:
        usual(kind, error, trace)


def install_in_worker() -> None:
    """Gives a Ray worker the hooks, and the path and folder that it would have on a local Ray."""
    if source := context.current().spec.get("source"):
        announcing.enter_worker()
        sys.path.insert(0, str(Path(source["script"]).parent.resolve()))
        if "folder" in source and Path(source["folder"]).is_dir():
            os.chdir(source["folder"])
    install()


def _hook_ray(ray: Any) -> None:
    init, shutdown = ray.init, ray.shutdown

    @functools.wraps(init)
    def join_the_cluster(address: str | None = None, **arguments: Any) -> Any:
        if sys.is_finalizing():
            # After `ray.shutdown`, a LearnerGroup's `__del__` makes Ray connect again. Ray would
            # then wait for ever for a thread, which Python no longer starts.
            raise RuntimeError("The script has ended, and does not join the cluster again.")
        given = {"address": address, **arguments}
        unused = [name for name in given.keys() - _FOR_THE_DRIVER if given[name] is not None]
        if unused and not ray.is_initialized():
            print(f"rlweb: ray.init joins rlweb's cluster, without {', '.join(sorted(unused))}.")
        kept = {name: arguments[name] for name in arguments.keys() & _FOR_THE_DRIVER}
        runtime_env = _with_hooks(arguments.get("runtime_env") or {})
        announcing.before_upload(runtime_env.get("working_dir"))
        runtime_env["env_vars"] = _variables_set_by_script() | runtime_env["env_vars"]
        return init(**kept | {"runtime_env": runtime_env})

    @functools.wraps(shutdown)
    def end_runs_and_shut_down(*args: Any, **kwargs: Any) -> None:
        if tracking := sys.modules.get(f"{__package__}.tracking"):
            tracking.save_all()  # The Algorithms' actors end with the connection.
        shutdown(*args, **kwargs)

    ray.init, ray.shutdown = join_the_cluster, end_runs_and_shut_down


def _variables_set_by_script() -> dict[str, str]:
    """Returns what the workers would inherit if `ray.init` started a Ray in this process."""
    given = context.current().variables
    known_to_workers = {item for item in _VARIABLES_AT_START.items() if item[0] not in given}
    changed = os.environ.items() - known_to_workers
    return {name: value for name, value in changed if not name.startswith(_FOR_THE_CLUSTER)}


def _hook_own_ray(ray: Any) -> None:
    """Under `rlweb report` a script may join any cluster, whose workers inherit nothing from it."""
    init = ray.init

    @functools.wraps(init)
    def init_with_hooks(*args: Any, runtime_env: Any = None, **arguments: Any) -> Any:
        hooked = _with_hooks(runtime_env or {})
        paths = [hooked["env_vars"].get("PYTHONPATH"), os.environ.get("PYTHONPATH")]
        hooked["env_vars"]["PYTHONPATH"] = os.pathsep.join(path for path in paths if path)
        return init(*args, runtime_env=hooked, **arguments)

    ray.init = init_with_hooks


def _with_hooks(runtime_env: dict[str, Any]) -> dict[str, Any]:
    """Returns the script's `runtime_env`, with what makes each worker install the hooks."""
    own_hook = runtime_env.get("worker_process_setup_hook")
    hook: str | Callable[[], None] = f"{__name__}.{install_in_worker.__name__}"
    if own_hook:

        def both_hooks() -> None:
            from pkgutil import resolve_name

            install_in_worker()
            (resolve_name(own_hook) if isinstance(own_hook, str) else own_hook)()

        hook = both_hooks
    variables = runtime_env.get("env_vars", {}) | context.current().as_variable()
    return {**runtime_env, "env_vars": variables, "worker_process_setup_hook": hook}


def _hook_algorithm(module: ModuleType) -> None:
    collect_less()
    build = module.Algorithm.__init__

    @functools.wraps(build)
    def build_and_track(algorithm: Any, config: Any = None, *args: Any, **kwargs: Any) -> None:
        if context.current().folder:
            from trainer.scripts.reported import LocalFollower

            LocalFollower(algorithm)
            build(algorithm, config, *args, **kwargs)
            return
        from trainer.scripts import tracking
        from trainer.scripts.tune import trial_actor

        track = trial_actor.build if context.IN_TRIAL in os.environ else tracking.build
        track(algorithm, config, lambda used: build(algorithm, used, *args, **kwargs))

    module.Algorithm.__init__ = build_and_track
    ask_for_resources = module.Algorithm.default_resource_request.__func__

    @functools.wraps(ask_for_resources)
    def ask_with_overrides(cls: type, config: Any) -> Any:
        """A script may call this itself, for the resources of a function that Tune runs."""
        from trainer.scripts import tracking

        return ask_for_resources(cls, tracking.overridden(cls, config))

    if context.current().spec.get("config"):
        module.Algorithm.default_resource_request = classmethod(ask_with_overrides)


def _hook_tune(module: Any) -> None:
    run = module.run

    @functools.wraps(run)
    def run_through_the_queue(*args: Any, **kwargs: Any) -> Any:
        from trainer.scripts.tune import experiment

        return experiment.run(run, *args, **kwargs)

    # In a fork of the fork server, Tune's other modules have already imported the function.
    for name, importer in list(sys.modules.items()):
        if name.startswith("ray.tune") and vars(importer).get("run") is run:
            vars(importer)["run"] = run_through_the_queue


def _hook_runner(name: str, module: ModuleType) -> None:
    runner_class = getattr(module, name)
    build = runner_class.__init__

    @functools.wraps(build)
    def build_with_recorder(runner: Any, *args: Any, **kwargs: Any) -> None:
        from trainer import ray_internals
        from trainer.job.episodes import EpisodeRecorder

        build(runner, *args, **kwargs)
        recorder = EpisodeRecorder()
        recorder.only_watches = True
        ray_internals.add_callback(runner, recorder)
        recorder.on_environment_created(env=runner.env and runner.env.unwrapped)

    runner_class.__init__ = build_with_recorder
