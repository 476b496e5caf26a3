"""What an environment draws, as an image."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

    from trainer.envs.interfaces import RawEnv

SIDE = 480


def drawable(env: RawEnv, make_env: Callable[..., RawEnv]) -> tuple[RawEnv, dict[str, str]]:
    """Returns an environment that renders, and the `env_config` entries that make it do so.

    If it has to build a new one with a `render_mode`, it closes `env`.
    """
    listed = getattr(env, "metadata", {}).get("render_modes", ())
    modes = [mode for mode in ("rgb_array", "ansi") if mode in listed]
    if modes and getattr(env, "render_mode", None) not in modes:
        with suppress(TypeError):  # It may list the mode, and take no such argument.
            other = make_env(render_mode=modes[0])
            env.close()
            return other, {"render_mode": modes[0]}
    return env, {}


def is_picture(drawn: object) -> TypeGuard[np.ndarray]:
    return isinstance(drawn, np.ndarray) and drawn.ndim in (2, 3) and bool(drawn.size)


def image_of(pixels: np.ndarray) -> Image:
    """Returns the pixels as an image with no side longer than SIDE."""
    from PIL import Image

    if pixels.dtype != np.uint8:
        is_unit = pixels.dtype.kind in "fb" and pixels.max() <= 1
        pixels = np.clip(pixels * 255.0 if is_unit else pixels, 0, 255).astype(np.uint8)
    is_colour = pixels.ndim == 3 and pixels.shape[2] in (3, 4)
    image = Image.fromarray(pixels if is_colour else np.atleast_3d(pixels)[..., 0])
    image.thumbnail((SIDE, SIDE))
    return image
