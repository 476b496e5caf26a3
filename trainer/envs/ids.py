"""Ids that cannot be built here: those that are retired, and those that need an extra."""

import re
from importlib.util import find_spec

from trainer.envs import atari

_EXTRAS = {"atari": ("ale_py", "cv2"), "mujoco": ("mujoco", "imageio")}


def successor_of(env_id: str) -> str | None:
    """Returns the current id for a retired one, or None. It imports nothing that the id names."""
    import gymnasium

    if game := atari.game_of(env_id):
        unprefixed = env_id.removeprefix("ale_py:")
        is_current = re.fullmatch(rf"ALE/{game}-v5|{game}(NoFrameskip)?-v[04]", unprefixed)
        current = unprefixed if is_current else f"ALE/{game}-v5"
        return current if current != env_id else None
    name, _, version = env_id.rpartition("-v")
    # In the place of one that it has dropped, Gymnasium may keep a function that only raises.
    versions = [
        env_spec.version or 0
        for env_spec in list(gymnasium.registry.values())
        if env_spec.id.rpartition("-v")[0] == name and isinstance(env_spec.entry_point, str)
    ]
    if not (versions and version.isdecimal() and len(version) < 4):
        return None
    is_retired = int(version) not in versions and int(version) < max(versions)
    return f"{name}-v{max(versions)}" if is_retired else None


def missing_extra(env_id: str) -> str | None:
    """Returns the name of the extra that the id needs, if that is not installed."""
    import gymnasium

    entry_point = getattr(gymnasium.registry.get(env_id), "entry_point", "")
    if atari.game_of(env_id):
        extra = "atari"
    elif str(entry_point).startswith("gymnasium.envs.mujoco."):
        extra = "mujoco"
    else:
        return None
    return None if all(map(find_spec, _EXTRAS[extra])) else extra


def how_to_install(extra: str) -> str:
    return (
        f"It needs the {extra} extra. In rlweb's folder, run "
        f"`.venv/bin/pip install -e '.[{extra}]'`, then start rlweb again."
    )
