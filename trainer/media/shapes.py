"""Tells what a logged value is by its shape, as Ray's loggers for W&B and TensorBoard do.

An array with three axes is an image, one with four a batch of images, and one with five a batch of
videos. All other numbers under one name make one histogram.
"""

import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from trainer.media import histograms
from trainer.media.logged import Content, Encoded, Pixels, Refusal, Unstorable
from trainer.report.events import MediaType

MAX_TEXT_BYTES = 10**6
MAX_ITEM_BYTES = 10**9
"""The limit on one image or video before it is encoded."""
MAX_SIDE = 8192
_SIGNATURES: dict[MediaType, bytes] = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "video/webm": rb"\x1a\x45\xdf\xa3",
    "video/mp4": rb"....ftyp",
}

Part = Content | np.ndarray
"""An array here holds numbers for the name's histogram."""


def contents_of(items: list[Any]) -> Iterator[Content]:
    """Yields what can be stored of one name's items, and a refusal for whatever cannot."""
    numbers = []
    try:
        for part in _parts_of(items):
            if isinstance(part, np.ndarray):
                numbers.append(part.ravel())
            else:
                yield part
        if numbers:
            yield histograms.of_values(np.concatenate(numbers, dtype=np.float64))
    except Exception as error:  # The user's objects may raise anything, and training goes on.
        yield refusal_for(error)


def refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Unstorable):
        return Refusal(str(error))
    return Refusal(f"It could not be read. {type(error).__name__}: {error}"[:500])


def _parts_of(value: Any) -> Iterator[Part]:
    if value is None:
        return
    library = type(value).__module__.partition(".")[0]
    try:
        if isinstance(value, str):
            yield from _text(value)
        elif isinstance(value, bytes):
            yield _file(value)
        elif histograms.are_bins(value):
            yield histograms.of_bins(*value)
        elif isinstance(value, list | tuple | set | deque):
            yield from _parts_of_list(list(value))
        elif isinstance(value, Real | np.ndarray | np.generic):
            yield from _parts_of_array(np.asarray(value))
        elif hasattr(value, "detach"):  # NumPy has no bfloat16.
            tensor = value.detach().cpu()
            yield from _parts_of((tensor.float() if tensor.is_floating_point() else tensor).numpy())
        elif hasattr(value, "getbands"):  # It is one of Pillow's images.
            yield _pixels(np.asarray(value.convert("RGBA" if "A" in value.getbands() else "RGB")))
        elif hasattr(value, "savefig"):
            value.savefig(drawn := io.BytesIO(), format="png")
            yield _file(drawn.getvalue())
        elif library == "wandb" and type(value).__name__ in ("Histogram", "Image", "Video"):
            yield _of_wandb(value)
        else:
            raise Unstorable(
                f"Its type is {type(value).__name__}. Log numbers, an array of pixels or a string."
            )
    except Unstorable as error:
        yield refusal_for(error)


def _parts_of_list(items: list[Any]) -> Iterator[Part]:
    """RLlib turns a tensor into nested lists, which may thus be an image or a video."""
    shape: list[int] = []
    first = items
    while isinstance(first, list) and first and len(shape) < 7:
        shape.append(len(first))
        first = first[0]
    if isinstance(first, Real) and (len(shape) == 1 or _looks_drawn(shape)):
        try:
            array = np.asarray(items)
        except (ValueError, TypeError, RuntimeError):  # Their lengths or their types differ.
            array = None
        if array is not None and array.dtype.kind in "biuf":
            for part in array if array.ndim == 6 else [array]:
                yield from _parts_of_array(part)
            return
    for item in items:
        yield from _parts_of(item)


def _looks_drawn(shape: Sequence[int]) -> bool:
    """A series of small tensors, or of columns, is rather meant as a histogram."""
    if len(shape) < 3 or shape[-1] == 1 or (axis := _channel_axis(shape)) is None:
        return False
    return min(shape[-3:-1] if axis == -1 else shape[-2:]) >= 4


def _channel_axis(shape: Sequence[int]) -> int | None:
    for sizes in ((3,), (1, 4)):
        for axis in (-1, -3):
            if shape[axis] in sizes:
                return axis
    return None


def _parts_of_array(array: np.ndarray) -> Iterator[Part]:
    if array.dtype.kind in "OU" and array.ndim:
        yield from _parts_of_list(array.tolist())
    elif array.dtype.kind not in "biuf":
        raise Unstorable(f"Its type is {array.dtype}, and not one of real numbers.")
    elif not array.size:
        return
    elif array.ndim == 2 and array.dtype == np.uint8:
        yield _pixels(array[..., None])
    elif array.ndim <= 2:
        yield array
    elif array.ndim > 5 or (axis := _channel_axis(array.shape)) is None:
        raise Unstorable(
            f"Its shape is {array.shape}. An image is (H, W, C) or (C, H, W) with 1, 3 or 4 "
            "channels, and a video (1, T, C, H, W). For a histogram, flatten it."
        )
    else:
        batch = np.moveaxis(array[None] if array.ndim == 3 else array, axis, -1)
        yield from map(_pixels, batch)


def _pixels(array: np.ndarray) -> Pixels:
    if array.nbytes > MAX_ITEM_BYTES or max(array.shape[-3:-1]) > MAX_SIDE:
        raise Unstorable(
            f"Its shape is {array.shape}. The limits are {MAX_SIDE:,} pixels a side, and "
            f"{MAX_ITEM_BYTES // 10**9} GB before encoding."
        )
    return Pixels(array)


def _text(text: str) -> Iterator[Content]:
    data = text.encode(errors="replace")
    if data:
        yield Encoded(data[:MAX_TEXT_BYTES].decode(errors="ignore").encode(), "text/plain")
    if len(data) > MAX_TEXT_BYTES:
        yield Refusal(f"Only the first {MAX_TEXT_BYTES // 10**6} MB of a text is kept.")


def _file(data: bytes) -> Encoded:
    if len(data) > MAX_ITEM_BYTES:
        raise Unstorable(f"It is larger than {MAX_ITEM_BYTES // 10**9} GB.")
    for content_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return Encoded(data, content_type)
    raise Unstorable("Its bytes are not a PNG, JPEG, GIF, WebM or MP4 file.")


def _of_wandb(value: Any) -> Content:
    """W&B's images and videos are files, on the node that made them."""
    if type(value).__name__ == "Histogram":
        return histograms.of_bins(value.histogram, value.bins)
    path = getattr(value, "_path", None)
    if not (path and Path(path).is_file()):
        raise Unstorable("W&B's file of it is not on this node. Log the array itself.")
    return _file(Path(path).read_bytes())
