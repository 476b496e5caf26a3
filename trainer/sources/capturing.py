"""Runs a source in this process until it builds an Algorithm or calls Tune, and stops it there."""

import argparse
import functools
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import ray
from ray import tune
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.tune.registry import get_trainable_cls

from trainer import keys, ray_internals
from trainer.algorithms import adapter_of_class
from trainer.ray_internals import messages
from trainer.sources import search_spaces
from trainer.sources.workers import Inheritance
from trainer.spec.blocks.source import Source
from trainer.user_code import CodeError, Named

_ARGUMENTS = "_rlweb_arguments"
_ELSEWHERE = "One that is built in another process is not seen: run that with `rlweb run`."
_OLD_STACK = (
    "This config is on RLlib's old API stack, which rlweb cannot train, evaluate or export by "
    "itself. Run the whole script with `rlweb run`."
)


@dataclass(frozen=True)
class Captured:
    """The Algorithm that a source was about to build."""

    algorithm_class: type[Algorithm]
    config: AlgorithmConfig
    """Where the source left a search space, it has RLlib's default."""
    search_spaces: list[str]
    """The paths of those settings."""
    arguments: tuple[tuple[Any, ...], dict[str, Any]] = field(repr=False)
    """What the class was called with."""
    stopped_at: BaseException = field(repr=False)
    """It keeps the source's variables alive, among which may be the handles of its actors."""

    def build(self, config: AlgorithmConfig) -> Algorithm:
        """Calls the class as the source did, and gives RLlib's own constructor this config.

        It has been through a subclass's constructor already, whose changes must not be made twice.
        """

        def argument(given: Any, is_config: bool) -> Any:
            return config.copy() if is_config or isinstance(given, AlgorithmConfig) else given

        def construct(algorithm: Algorithm, *args: Any, **kwargs: Any) -> None:
            Algorithm.__init__ = original  # An Algorithm may build others.
            original(algorithm, config, **{k: kwargs[k] for k in kwargs.keys() - {"config", "env"}})

        original, (args, kwargs) = Algorithm.__init__, self.arguments
        with _replaced(Algorithm, "__init__", construct):
            return self.algorithm_class(
                *(argument(arg, not i and isinstance(arg, dict)) for i, arg in enumerate(args)),
                **{name: argument(arg, name == "config") for name, arg in kwargs.items()},
            )


class _Reached(BaseException):
    """Ends the source's run. It passes the `except Exception` of a script."""


def capture(source: Source, variables: Mapping[str, str] | None = None) -> Captured:
    """Returns what the source builds, or raises CodeError. The package must be the current folder.

    The process is left as the source made it, with its `__main__`, arguments, folder and path.
    """
    _note_constructor_arguments()
    name, inheritance = source.script or source.function, Inheritance(source.folder)
    os.environ.update(variables or {})
    interceptor = _Interceptor(inheritance)
    run = _script(source) if source.script else _function(source)
    inheritance.update()
    try:
        with interceptor.installed():
            run()
    except BaseException as error:
        # What the script does on its way out, such as to stop an Algorithm that it lacks, is moot.
        if not interceptor.outcomes:
            _raise_unless_it_ended(name, error)
    if not interceptor.outcomes:
        raise CodeError(f"{name} ended without building an Algorithm or calling Tune. {_ELSEWHERE}")
    if isinstance(outcome := interceptor.outcomes[0], Exception):
        raise outcome
    inheritance.update()
    return outcome


def _raise_unless_it_ended(name: str, error: BaseException) -> None:
    """Returns only for a `sys.exit(0)`. Ray ends a worker by SystemExit too, which is no fault."""
    raised_in = traceback.extract_tb(error.__traceback__)[-1].filename
    if not isinstance(error, SystemExit) or messages.is_rays_own_file(raised_in):
        raise error
    if error.code:
        raise CodeError(f"{name} exited before it built an Algorithm: {error}") from None


def _script(source: Source) -> Callable[[], None]:
    """Sets this process up as `python SCRIPT ARGS` would, and returns what runs the script."""
    path = Path(source.script).resolve()
    os.chdir(source.folder or ".")
    sys.argv = [os.path.relpath(path), *source.args]
    sys.path.insert(0, str(path.parent))
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(path)
    return lambda: exec(compile(path.read_bytes(), path, "exec"), vars(main))


def _function(source: Source) -> Callable[[], None]:
    named = Named(source.function, keys.decode(source.args or {}))
    sys.argv = [named.name]

    def build() -> None:
        named.verify()
        os.chdir(source.folder or ".")
        config = named.load()(**named.args)
        if not isinstance(config, AlgorithmConfig):
            raise CodeError(
                f"{named.name} returns {type(config).__name__}, not an AlgorithmConfig."
            )
        if config.algo_class is None:
            raise CodeError(f"{named.name} returns a config that has no algo_class.")
        config.build_algo(use_copy=False)

    return build


class _Interceptor:
    """Takes the place of the calls with which a source would start Ray, or begin to train."""

    def __init__(self, inheritance: Inheritance) -> None:
        self.outcomes: list[Captured | Exception] = []
        """One for each attempt. A script with a bare `except` goes on after the first."""
        self._inheritance = inheritance
        self._given_to_tune: list[search_spaces.Undrawn] = []

    @contextmanager
    def installed(self) -> Iterator[None]:
        def construct(algorithm: Algorithm, *args: Any, **kwargs: Any) -> None:
            self._algorithm(algorithm, *args, **kwargs)

        replacements: list[tuple[object, str, Callable[..., object]]] = [
            (Algorithm, "__init__", construct),
            (tune.Tuner, "__init__", staticmethod(self._tuner)),
            (tune, "run", self._tune_run),
            (tune.tune, "run", self._tune_run),
            (ray, "init", self._init),
            (ray, "shutdown", lambda *args, **kwargs: None),
            # The signals are Ray's, and a policy's server does not run in the main thread.
            (signal, "signal", lambda number, handler: signal.getsignal(number)),
            (argparse.ArgumentParser, "error", lambda parser, message: sys.exit(message)),
        ]
        with ExitStack() as stack:
            for replacement in replacements:
                stack.enter_context(_replaced(*replacement))
            # The job's bundles have no room for the script's own actors.
            stack.enter_context(ray_internals.outside_the_placement_group())
            ray_internals.keep_trial_folders_in(
                Path(stack.enter_context(tempfile.TemporaryDirectory()))
            )
            yield

    def _init(self, *args: object, runtime_env: dict[str, Any] | None = None, **_: object) -> Any:
        asked = dict(runtime_env or {})
        os.environ.update(asked.pop("env_vars", {}))
        self._inheritance.update()
        if unused := sorted(asked.keys() - {"working_dir", "excludes"}):
            print(f"rlweb: the job is on its cluster already, without {', '.join(unused)}.")
        return ray_internals.connection()

    def _tuner(self, trainable: Any = None, *, param_space: Any = None, **_: object) -> None:
        if trainable is None:
            raise CodeError("The script restores a Tune experiment, and builds no config.")
        self._run_trial(trainable, param_space)

    def _tune_run(self, run_or_experiment: Any, *, config: Any = None, **_: object) -> None:
        first = run_or_experiment[0] if isinstance(run_or_experiment, list) else run_or_experiment
        if isinstance(first, tune.Experiment):
            first, config = first.run_identifier, first.spec["config"]
        self._run_trial(first, config)

    def _run_trial(self, trainable: Any, space: Any) -> NoReturn:
        """Calls the class or the function here, as a trial would in its own process."""
        given = space.to_dict() if isinstance(space, AlgorithmConfig) else dict(space or {})
        parameters = search_spaces.marked(given)
        self._given_to_tune = list(search_spaces.undrawn_in(parameters))
        trainable = get_trainable_cls(trainable) if isinstance(trainable, str) else trainable
        try:
            if isinstance(trainable, type):
                trainable(config=parameters)
            else:
                trainable(parameters)
        except Exception as error:
            if self._given_to_tune and _is_about_a_search_space(error):
                raise search_spaces.refusal(_names(self._given_to_tune)) from error
            raise
        name = getattr(trainable, "__name__", "The trainable")
        raise CodeError(f"{name}, which Tune was given, builds no Algorithm. {_ELSEWHERE}")

    def _algorithm(
        self, algorithm: Algorithm, config: Any = None, env: Any = None, **_: object
    ) -> NoReturn:
        reached = _Reached()
        try:
            self.outcomes.append(self._captured(algorithm, config, env, reached))
        except Exception as error:
            self.outcomes.append(error)
        raise reached

    def _captured(self, algorithm: Algorithm, given: Any, env: Any, reached: _Reached) -> Captured:
        """Makes the config that RLlib's constructor would make of its arguments."""
        algorithm_class, usual = type(algorithm), algorithm.get_default_config()
        if isinstance(given, AlgorithmConfig):
            given = given.get_state() if isinstance(given, type(usual)) else given.to_dict()
        values, spaces = search_spaces.take_out(given, adapter_of_class(algorithm_class).name)
        placed = [space for found in spaces.values() for space in found]
        if lost := [space for space in self._given_to_tune if space not in placed]:
            raise search_spaces.refusal(_names(lost))
        config = usual.from_state(values) if "class" in values else usual.update_from_dict(values)
        config.algo_class = config.algo_class or algorithm_class
        if env is not None:
            config.environment(env)
        if not (config.enable_rl_module_and_learner and config.enable_env_runner_and_connector_v2):
            raise CodeError(_OLD_STACK)
        return Captured(algorithm_class, config, list(spaces), vars(algorithm)[_ARGUMENTS], reached)


def _names(spaces: list[search_spaces.Undrawn]) -> list[str]:
    return list(dict.fromkeys(space.name for space in spaces))


def _is_about_a_search_space(error: Exception) -> bool:
    """Returns whether code failed as it computed with one. Python names the class in its errors."""
    return search_spaces.Undrawn.__name__ in str(error)


@functools.cache
def _note_constructor_arguments() -> None:
    """Makes each Algorithm keep them. This stays, as Python cannot take a `__new__` back."""

    def new(cls: type, *args: Any, **kwargs: Any) -> object:
        algorithm: object = object.__new__(cls)
        vars(algorithm)[_ARGUMENTS] = (args, kwargs)
        return algorithm

    Algorithm.__new__ = staticmethod(new)


@contextmanager
def _replaced(owner: object, name: str, replacement: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)
