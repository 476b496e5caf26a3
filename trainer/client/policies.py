"""Runs an exported policy on ONNX Runtime, with neither Ray nor torch."""

import operator
from collections import defaultdict
from functools import reduce
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from trainer.client.errors import Error

Port = dict[str, Any]
"""The description of one of the model's inputs or outputs."""


def require_runtime() -> None:
    if not find_spec("onnxruntime"):
        raise Error("A policy needs ONNX Runtime: pip install onnxruntime")


class Policy:
    """Maps one observation, as the environment gives it, to the greedy action.

    A recurrent network's state and stacked frames are kept for each `agent`, until `reset`.
    """

    def __init__(self, model: bytes, description: dict[str, Any]) -> None:
        import onnxruntime

        self.description = description
        """Its `module`, `agents` and `env`, what that was `wrapped_in`, and its tensors."""
        self._model = model
        self._session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        self._states: dict[str, dict[str, Any]] = {}

    def __call__(self, observation: Any, *, action_mask: Any = None, agent: object = None) -> Any:
        """`action_mask` is needed if the observation has none, and `agent` if several share it."""
        inputs, outputs = self.description["inputs"], self.description["outputs"]
        states = [port for port in inputs if port["role"] == "state"]
        agents = self.description["agents"]
        if agent is None and states and len(agents) > 1:
            raise ValueError(f"This policy has a memory for each agent. Give agent=: {agents}.")
        given = {"observation": observation, "action_mask": action_mask, "agent": agent}
        batch = {port["name"]: _batch_for(port, given) for port in inputs}
        names = [port["name"] for port in outputs] + [port["next"] for port in states]
        results = self._session.run(names, batch | self._states.get(str(agent), {}))
        next_states = zip(states, results[len(outputs) :], strict=True)
        self._states[str(agent)] = {port["name"]: value for port, value in next_states}
        actions = zip(outputs, results, strict=False)
        return _nested([(port["path"], action[0]) for port, action in actions])

    def reset(self) -> None:
        """Forgets the episode. Call it at the start of each."""
        self._states.clear()

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the ONNX file."""
        Path(path).write_bytes(self._model)

    def __repr__(self) -> str:
        return f"<Policy {self.description['module']!r} for {self.description['env']!r}>"


def _batch_for(port: Port, given: dict[str, Any]) -> Any:
    """Returns one input as a batch of one. A state is that of an episode's start."""
    import numpy as np

    role, shape = port["role"], tuple(port["shape"][1:])
    if role == "state":
        return np.full((1, *shape), port["initial"], port["dtype"])
    if (value := given[role]) is None:
        raise ValueError(f"This policy needs {role}=.")
    if role == "agent":
        if str(value) not in port["agents"]:
            raise ValueError(f"The agents are {port['agents']}, and not {value!r}.")
        value = port["agents"].index(str(value))
    try:
        array = np.asarray(reduce(operator.getitem, port.get("path", ()), value), port["dtype"])
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot read {port['name']} from what was given: {error!r}") from None
    if array.shape != shape:
        raise ValueError(f"{port['name']} must have the shape {shape}, and has {array.shape}.")
    return array[None]


def _nested(leaves: list[tuple[list[Any], Any]]) -> Any:
    """Returns an action, which may be a dict or a tuple, from the path and value of each leaf."""
    if not leaves[0][0]:
        return leaves[0][1]
    inner = defaultdict(list)
    for (key, *rest), value in leaves:
        inner[key].append((rest, value))
    parts = {key: _nested(below) for key, below in inner.items()}
    return tuple(parts.values()) if list(parts) == list(range(len(parts))) else parts
