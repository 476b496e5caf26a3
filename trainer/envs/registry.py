"""The installed environments. An id is a key in a registry, never an import path."""

from __future__ import annotations

import importlib
import logging
import os
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainer.envs.interfaces import RawEnv

PETTINGZOO = "pettingzoo:"
MODULES_VARIABLE = "RLWEB_ENV_MODULES"
"""Names more modules that register environments when they are imported."""


@cache
def known_ids() -> frozenset[str]:
    import gymnasium

    for name in [*filter(find_spec, ("ale_py", "mpe2")), *_plugins()]:
        _import(name)
    gymnasium.register("rlweb/Countdown-v0", "trainer.envs.scripted:Countdown")
    return frozenset({*gymnasium.registry, *(PETTINGZOO + game for game in _games())})


def _games() -> set[str]:
    """Returns PettingZoo's ids. A node may have no PettingZoo, or one with no registry."""
    pettingzoo = importlib.import_module("pettingzoo") if find_spec("pettingzoo") else None
    if pettingzoo is None or not hasattr(pettingzoo, "register"):
        return set()
    pettingzoo.register("parallel", "rlweb/relay-v0", "trainer.envs.relay:Relay")
    return {*pettingzoo.parallel_registry, *pettingzoo.aec_registry}


def is_game(env: object, *class_names: str) -> bool:
    """Returns whether `env` is of one of these classes of PettingZoo, without importing that."""
    pettingzoo = sys.modules.get("pettingzoo")
    return bool(pettingzoo) and isinstance(
        env, tuple(getattr(pettingzoo, name) for name in class_names)
    )


@cache
def _import(name: str) -> None:
    try:
        importlib.import_module(name)
    except Exception as error:  # One broken library must not take the others' ids with it.
        logging.getLogger(__name__).warning("Cannot import %s: %r", name, error)


@cache
def _plugins() -> list[str]:
    """Returns the modules, besides those that rlweb knows, that register environments."""
    declared = [entry_point.module for entry_point in entry_points(group="gymnasium.envs")]
    named = os.environ.get(MODULES_VARIABLE, "").replace(",", " ").split()
    return declared + named


def has_plugins() -> bool:
    """Returns whether an id may name an environment of the user's own, with no package."""
    return bool(_plugins())


def is_multi_agent(env_id: str) -> bool:
    return env_id.startswith(PETTINGZOO)


def needs_registering(env_id: str) -> bool:
    """Returns whether RLlib must be given a function that makes the environment.

    Gymnasium's own need none, and RLlib can then use their vectorised implementations.
    """
    import gymnasium

    entry_point = getattr(gymnasium.registry.get(env_id), "entry_point", "")
    return not str(entry_point).startswith("gymnasium.")


def require(env_id: str) -> None:
    """Registers the environment, or raises LookupError.

    One of Gymnasium's own needs none of the games' libraries, which take a second to import.
    """
    for name in _plugins():
        _import(name)
    if needs_registering(env_id) and env_id not in known_ids():
        raise LookupError(f"No environment is registered as {env_id!r}. Is its library installed?")


def make(env_id: str, env_config: Mapping[str, Any]) -> RawEnv:
    """Returns a new Gymnasium or PettingZoo environment, in its parallel form if it has one."""
    import gymnasium

    require(env_id)
    if not is_multi_agent(env_id):
        return gymnasium.make(env_id, **env_config)
    import pettingzoo

    game = env_id.removeprefix(PETTINGZOO)
    if game in pettingzoo.parallel_registry:
        return pettingzoo.make("parallel", game, **env_config)
    return pettingzoo.make("aec", game, **env_config)
