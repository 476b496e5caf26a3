"""How a spec's environment is made: an installed one or a package's, with what wraps it."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from trainer.envs import atari, external_stub, masks, registry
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

    def make(self, env_config: Mapping[str, Any]) -> Any:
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


def _call(creator: Any, env_config: Mapping[str, Any]) -> Any:
    """RLlib's environments take one dict. Gymnasium's and PettingZoo's take keywords."""
    parameters = _parameters_of(creator)
    if not parameters or parameters[0].name in env_config:
        return creator(**env_config)
    first, *others = parameters
    stands_alone = first.default is first.empty and not others
    if first.name in _CONFIG_NAMES or stands_alone or "EnvContext" in str(first.annotation):
        by_name = first.kind is first.KEYWORD_ONLY
        return creator(**{first.name: env_config}) if by_name else creator(env_config)
    return creator(**env_config)


def _parameters_of(creator: Any) -> list[inspect.Parameter]:
    """Of the first constructor that does more than pass `*args` and `**kwargs` up."""
    is_class = isinstance(creator, type)
    makers = [vars(cls).get("__init__") for cls in creator.__mro__] if is_class else [creator]
    for maker in filter(None, makers):
        given = list(inspect.signature(maker).parameters.values())[is_class:]
        named = [each for each in given if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        if named or not given:
            return named
    return []


def _verified(env: Any, maker: Named) -> Any:
    if isinstance(env, gymnasium.Env) or registry.is_game(env, "ParallelEnv", "AECEnv"):
        return env
    is_old = any(cls.__module__.startswith("gym.") for cls in type(env).__mro__)
    raise CodeError(
        f"{maker.name} gives a {type(env).__name__}, which is not an environment of Gymnasium, "
        "PettingZoo or RLlib." + " It is built on gym; import gymnasium in its place." * is_old
    )
