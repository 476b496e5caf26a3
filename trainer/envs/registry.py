"""The environments that a spec may name. An id is a key in a registry, never an import path."""

from collections.abc import Mapping
from functools import cache
from typing import Any

PETTINGZOO = "pettingzoo:"


@cache
def known_ids() -> frozenset[str]:
    import gymnasium
    import mpe2  # noqa: F401  (importing it registers the mpe/ games)
    import pettingzoo

    gymnasium.register("rlweb/Countdown-v0", "trainer.envs.scripted:Countdown")
    pettingzoo.register("parallel", "rlweb/relay-v0", "trainer.envs.scripted:Relay")
    games = {*pettingzoo.parallel_registry, *pettingzoo.aec_registry}
    return frozenset({*gymnasium.registry, *(PETTINGZOO + game for game in games)})


def is_multi_agent(env_id: str) -> bool:
    return env_id.startswith(PETTINGZOO)


def needs_registering(env_id: str) -> bool:
    """Any other id is Gymnasium's own, and RLlib can then use its vectorised implementation."""
    return is_multi_agent(env_id) or env_id.startswith("rlweb/")


def make(env_id: str, env_config: Mapping[str, Any]) -> Any:
    """A Gymnasium environment, or a PettingZoo one: parallel where the game has that form."""
    import gymnasium
    import pettingzoo

    if env_id not in known_ids():
        raise LookupError(f"No environment is registered as {env_id!r}.")
    if not is_multi_agent(env_id):
        return gymnasium.make(env_id, **env_config)
    game = env_id.removeprefix(PETTINGZOO)
    if game in pettingzoo.parallel_registry:
        return pettingzoo.make("parallel", game, **env_config)
    return pettingzoo.make("aec", game, **env_config)


def vector_modes(env_id: str) -> tuple[str, ...]:
    """The ways in which RLlib can run several copies of it."""
    import gymnasium

    if is_multi_agent(env_id):
        return ("sync",)
    has_own = env_id in gymnasium.registry and gymnasium.registry[env_id].vector_entry_point
    return ("sync", "async", "vector_entry_point") if has_own else ("sync", "async")
