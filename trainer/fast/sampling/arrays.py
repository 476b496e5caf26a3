"""RLlib's conversions between items, arrays and tensors, with a short cut for flat values."""

from typing import Any

import numpy as np
import torch
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces import space_utils

_STORED_AS = {
    torch.float32: np.float32,
    torch.int64: np.int32,
    np.dtype(np.float32): np.float32,
    np.dtype(np.int64): np.int32,
}


def stack(items: list[Any]) -> Any:
    """Returns the items as one array, or as one nest of arrays."""
    first = items[0]
    if type(first) is np.ndarray:
        try:
            return np.array(items, first.dtype)
        except ValueError:
            pass  # Their shapes differ, and RLlib broadcasts them to the first.
    elif isinstance(first, np.generic | int | float):
        return np.array(items)
    return space_utils.batch(items, individual_items_already_have_batch_dim="auto")


def rows(values: Any) -> list[Any]:
    """Returns the items of an array, or of a nest of arrays."""
    if type(values) is not np.ndarray:
        return space_utils.unbatch(values)
    # Iterating over an array ends in an IndexError, which costs more than a short array's rows.
    return [values[index] for index in range(len(values))]


def to_array(values: Any) -> Any:
    """Returns a copy of a module's output, in the dtype in which episodes store it."""
    is_array = type(values) is np.ndarray
    if (is_array or type(values) is torch.Tensor) and (dtype := _STORED_AS.get(values.dtype)):
        return (values if is_array else values.numpy(force=True)).astype(dtype)
    return convert_to_numpy(values)
