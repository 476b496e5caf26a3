"""How a spec's environment is made: an installed one or a package's, with what wraps it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from trainer.envs import atari, external_stub, masks, registry
from trainer.envs.interfaces import RawEnv
from trainer.user_code import CodeError, Named

CODE = "code:"

_CONFIG_NAMES = ("config", "env_config", "cfg", "conf", "env_ctx", "env_context", "ctx", "_")


@dataclass(frozen=True)
class Recipe:
    env: str
    atari_size: int = 0
    """The side of a preprocessed frame, or 0 for no preprocessing."""
    wrappers: tuple[Named, ...] = ()

    @property
    def own(self) -> Named | None:
        """The class or function in the package that makes the environment, if there is one."""
        return Named(self.env.removeprefix(CODE)) if self.env.startswith(CODE) else None

    @property
    def runs_own_code(self) -> bool:
        return bool(self.own or self.wrappers)

    @property
    def needs_registering(self) -> bool:
        return bool(self.wrappers) or registry.needs_registering(self.env)

    @property
    def has_vector_form(self) -> bool:
        return not self.needs_registering and bool(gymnasium.spec(self.env).vector_entry_point)

    def make(self, env_config: Mapping[str, Any]) -> RawEnv:
        if self.own:
            env = _verified(_call(self.own.load(), env_config), self.own)
        elif self.env == external_stub.ID:
            env = external_stub.ExternalStub(**env_config)
        elif self.atari_size:
            registry.require(self.env)
            env = atari.preprocessed(self.env, env_config, self.atari_size)
        else:
            env = registry.make(self.env, env_config)
        for wrapper in self.wrappers:
            env = _verified(wrapper.load()(env, **wrapper.args), wrapper)
        return masks.with_mask_in_info(env)


def _call(creator: Callable[..., object], env_config: Mapping[str, Any]) -> object:
    """Calls the creator with `env_config`, as one dict or as keywords, by its signature.

    RLlib's environments take one dict. Gymnasium's and PettingZoo's take keywords.
    """
    parameters = _parameters_of(creator)
    if not parameters or parameters[0].name in env_config:
        return creator(**env_config)
    first, *others = parameters
    is_only_argument = first.default is first.empty and not others
    if first.name in _CONFIG_NAMES or is_only_argument or "EnvContext" in str(first.annotation):
        is_keyword_only = first.kind is first.KEYWORD_ONLY
        return creator(**{first.name: env_config}) if is_keyword_only else creator(env_config)
    return creator(**env_config)


def _parameters_of(creator: Callable[..., object]) -> list[inspect.Parameter]:
    """Returns the named parameters of a function, or of a class's constructor.

    A constructor that only passes `*args` and `**kwargs` up is skipped for its base class's.
    """
    functions: list[Callable[..., object] | None] = [creator]
    if isinstance(creator, type):
        functions = [vars(cls).get("__init__") for cls in creator.__mro__]
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    for function in filter(None, functions):
        parameters = list(inspect.signature(function).parameters.values())
        if isinstance(creator, type):
            parameters = parameters[1:]  # The first is `self`.
        named = [parameter for parameter in parameters if parameter.kind not in variadic]
        if named or not parameters:
            return named
    return []


def _verified(env: object, maker: Named) -> RawEnv:
    """Returns `env` if it is an environment, and otherwise raises CodeError."""
    if isinstance(env, gymnasium.Env) or registry.is_game(env, "ParallelEnv", "AECEnv"):
        return env
    uses_gym = any(cls.__module__.startswith("gym.") for cls in type(env).__mro__)
    advice = " It is built on gym; import gymnasium in its place." if uses_gym else ""
    raise CodeError(
        f"{maker.name} gives a {type(env).__name__}, which is not an environment of Gymnasium, "
        f"PettingZoo or RLlib.{advice}"
    )
