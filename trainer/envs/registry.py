"""The installed environments. An id is a key in a registry, never an import path."""

import importlib
import logging
import os
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any

PETTINGZOO = "pettingzoo:"
MODULES_VARIABLE = "RLWEB_ENV_MODULES"
"""Names more modules that register environments when they are imported."""


@cache
def known_ids() -> frozenset[str]:
    import gymnasium
    import mpe2  # noqa: F401  (importing it registers the mpe/ games)
    import pettingzoo

    for name in _registering_modules():
        try:
            importlib.import_module(name)
        except Exception as error:  # One broken library must not take the others' ids with it.
            logging.getLogger(__name__).warning("Cannot import %s: %r", name, error)
    gymnasium.register("rlweb/Countdown-v0", "trainer.envs.scripted:Countdown")
    pettingzoo.register("parallel", "rlweb/relay-v0", "trainer.envs.scripted:Relay")
    games = {*pettingzoo.parallel_registry, *pettingzoo.aec_registry}
    return frozenset({*gymnasium.registry, *(PETTINGZOO + game for game in games)})


def _registering_modules() -> list[str]:
    declared = [each.module for each in entry_points(group="gymnasium.envs")]
    named = os.environ.get(MODULES_VARIABLE, "").replace(",", " ").split()
    return ["ale_py"] * bool(find_spec("ale_py")) + declared + named


def is_multi_agent(env_id: str) -> bool:
    return env_id.startswith(PETTINGZOO)


def needs_registering(env_id: str) -> bool:
    """False for Gymnasium's own, of which RLlib can then use a vectorised implementation."""
    import gymnasium

    entry_point = getattr(gymnasium.registry.get(env_id), "entry_point", "")
    return not str(entry_point).startswith("gymnasium.")


def require(env_id: str) -> None:
    if env_id not in known_ids():
        raise LookupError(f"No environment is registered as {env_id!r}.")


def make(env_id: str, env_config: Mapping[str, Any]) -> Any:
    """A Gymnasium environment, or a PettingZoo one: parallel where the game has that form."""
    import gymnasium
    import pettingzoo

    require(env_id)
    if not is_multi_agent(env_id):
        return gymnasium.make(env_id, **env_config)
    game = env_id.removeprefix(PETTINGZOO)
    if game in pettingzoo.parallel_registry:
        return pettingzoo.make("parallel", game, **env_config)
    return pettingzoo.make("aec", game, **env_config)
