"""Ids that cannot be built here: those that are retired, and those that need an extra."""

import re
from importlib.util import find_spec

from trainer.envs import atari

_EXTRAS = {"atari": ("ale_py", "cv2"), "mujoco": ("mujoco", "imageio")}


def successor_of(env_id: str) -> str | None:
    """Today's id for one that is retired. Nothing that the id names is imported."""
    import gymnasium

    if game := atari.game_of(env_id):
        plain = env_id.removeprefix("ale_py:")
        is_current = re.fullmatch(rf"ALE/{game}-v5|{game}(NoFrameskip)?-v[04]", plain)
        today = plain if is_current else f"ALE/{game}-v5"
        return today if today != env_id else None
    name, _, version = env_id.rpartition("-v")
    # In the place of one that it has dropped, Gymnasium may keep a function that only raises.
    versions = [
        each.version or 0
        for each in list(gymnasium.registry.values())
        if each.id.rpartition("-v")[0] == name and isinstance(each.entry_point, str)
    ]
    if not (versions and version.isdecimal() and len(version) < 4):
        return None
    is_retired = int(version) not in versions and int(version) < max(versions)
    return f"{name}-v{max(versions)}" if is_retired else None


def missing_extra(env_id: str) -> str | None:
    import gymnasium

    entry_point = getattr(gymnasium.registry.get(env_id), "entry_point", "")
    is_mujoco = str(entry_point).startswith("gymnasium.envs.mujoco.")
    extra = "atari" if atari.game_of(env_id) else "mujoco" if is_mujoco else None
    return extra if extra and not all(map(find_spec, _EXTRAS[extra])) else None


def how_to_install(extra: str) -> str:
    return (
        f"It needs the {extra} extra. In rlweb's folder, run "
        f"`.venv/bin/pip install -e '.[{extra}]'`, then start rlweb again."
    )
