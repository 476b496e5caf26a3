"""Hypothesis strategies for nested spaces of every kind that Gymnasium has."""

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

_FLOATS = ("float32", "float64", "float16")
_WHOLE = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)


def _arrays(shape, values):
    size = int(np.prod(shape))
    return st.lists(values, min_size=size, max_size=size).map(lambda v: np.reshape(v, shape))


@st.composite
def boxes(draw, shapes=_shapes):
    shape, dtype = draw(shapes), np.dtype(draw(st.sampled_from((*_FLOATS, *_WHOLE, "bool"))))
    if dtype.kind == "b":
        return spaces.Box(0, 1, shape, dtype)
    small = shape if np.prod(shape) < 30 else ()
    low = draw(_arrays(small, st.integers(0 if dtype.kind == "u" else -9, 9)))
    high = low + draw(_arrays(small, st.integers(0, 9)))
    if dtype.kind == "f":
        low, high = low - 0.1, high - 0.1
    low, high = (np.broadcast_to(bound, shape).astype(dtype) for bound in (low, high))
    if dtype.kind != "u":  # Gymnasium lets no unsigned Box be infinite.
        low = draw(st.sampled_from((low, low, -np.inf)))
        high = draw(st.sampled_from((high, high, np.inf)))
    return spaces.Box(low, high, shape, dtype)


@st.composite
def multi_discretes(draw):
    shape = draw(_shapes.filter(len))
    sizes = draw(_arrays(shape, st.integers(1, 4)))
    start = draw(st.none() | _arrays(shape, st.integers(-5, 5)))
    return spaces.MultiDiscrete(
        sizes, draw(st.sampled_from(("int64", "int32", "int8"))), start=start
    )


discretes = st.builds(
    spaces.Discrete,
    st.integers(1, 5),
    start=st.integers(-6, 6),
    dtype=st.sampled_from(("int64", "int32", "int8")),
)
multi_binaries = st.builds(spaces.MultiBinary, st.integers(1, 4) | _shapes.filter(len))
arrays = st.one_of(boxes(), discretes, multi_discretes(), multi_binaries)
images = boxes(st.sampled_from(((3, 16, 20), (1, 24, 24), (16, 20, 1), (18, 16, 3))))
shapeless = st.one_of(
    st.builds(spaces.Text, st.integers(1, 5)),
    st.builds(spaces.Sequence, arrays, stack=st.booleans()),
    st.builds(spaces.Graph, boxes() | discretes, st.none() | discretes),
    st.builds(spaces.OneOf, st.lists(arrays, min_size=1, max_size=3)),
)


def nested(leaves):
    """A Dict is made from pairs, so that its keys are in any order."""

    def containers(parts):
        pairs = st.dictionaries(st.sampled_from("dcba"), parts, min_size=1, max_size=3)
        dicts = pairs.map(lambda by_name: spaces.Dict(list(by_name.items())))
        return dicts | st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)

    return st.recursive(leaves, containers, max_leaves=5)
