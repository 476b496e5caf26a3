"""Encodes pixels: an image as PNG through Pillow, and a video as WebM through PyAV."""

import importlib
import io
from fractions import Fraction
from typing import Any

import numpy as np

from trainer.media.logged import Encoded, Pixels, Unstorable

FRAMES_PER_SECOND = 20
_SMALLEST_SIDE = 192
"""A smaller video is enlarged, since the codec would smear a grid world's single pixels."""
_QUALITY = {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "8", "g": "60"}


def encode(pixels: Pixels) -> Encoded:
    return _video(pixels.array) if pixels.is_video else _image(pixels.array)


def _image(array: np.ndarray) -> Encoded:
    pillow, file = _imported("PIL.Image", "pillow", "images"), io.BytesIO()
    levels = _as_bytes(array, *_range_of(array))
    image = pillow.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels)
    image.save(file, "png", compress_level=3)
    return Encoded(file.getvalue(), "image/png")


def _video(array: np.ndarray) -> Encoded:
    av, file = _imported("av", "av", "videos"), io.BytesIO()
    scale, (low, high) = max(_SMALLEST_SIDE // max(array.shape[1:3]), 1), _range_of(array)
    height, width = (side * scale for side in array.shape[1:3])
    with av.open(file, "w", format="webm") as container:
        stream = container.add_stream("libvpx-vp9", FRAMES_PER_SECOND, options=_QUALITY)
        stream.width, stream.height = width + width % 2, height + height % 2
        stream.pix_fmt, stream.thread_count = "yuv420p", 1  # The other cores are for training.
        for number, drawn in enumerate(array):
            levels = _as_bytes(drawn, low, high)
            rgb = levels.repeat(3, -1) if levels.shape[-1] == 1 else levels[..., :3]
            rgb = rgb.repeat(scale, 0).repeat(scale, 1)
            if height % 2 or width % 2:
                rgb = np.pad(rgb, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, FRAMES_PER_SECOND)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Encoded(file.getvalue(), "video/webm")


def _range_of(array: np.ndarray) -> tuple[float, float]:
    """Returns the values that stand for black and for white."""
    if array.dtype == np.uint8:
        return 0, 255
    is_finite = np.isfinite(array)
    low = float(array.min(where=is_finite, initial=0))
    high = float(array.max(where=is_finite, initial=0))
    if low < 0 or high > 255:
        return low, high
    return 0, 1 if high <= 1 else 255


def _as_bytes(array: np.ndarray, low: float, high: float) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    levels = np.nan_to_num((array.astype(np.float64) - low) * (255 / (high - low)))
    return levels.clip(0, 255).round().astype(np.uint8)


def _imported(module: str, package: str, what: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Unstorable(
            f"To store {what}, the Python that trains needs the package {package}."
        ) from None
