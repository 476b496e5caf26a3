"""Writes a policy's ONNX file, and holds ONNX Runtime to the actions that RLlib took."""

import itertools
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree

from trainer import ray_internals
from trainer.envs.agents import Agent
from trainer.envs.tap import Turn
from trainer.job.export.policy import Policy
from trainer.user_code import CodeError

OBSERVATIONS, SECONDS = 500, 30
TOLERANCE = 1e-4
"""Of a continuous action, as a share of its size, or absolute below 1."""
TIES = 0.004
"""The share of actions that may differ: between two that are all but equal, rounding decides."""


def export(player: Any, name: str, path: Path) -> dict[str, Any]:
    """Returns the fields of an `Exported` event. Raises CodeError for what cannot be exported."""
    if missing := [each for each in ("onnx", "onnxscript", "onnxruntime") if not find_spec(each)]:
        raise CodeError(f"To export, the cluster's Python needs {', '.join(missing)}.")
    spec, module = player.spec, player.modules[name]
    network = type(module).__name__
    if not isinstance(module, torch.nn.Module):
        raise CodeError(f"{network} cannot be exported: it is not a torch module.")
    agents = spec.played_by(name, player.agents)
    played = list(_played(player, agents))
    policy = Policy(module, spec, ray_internals.connectors_to_module(player.runner), agents).eval()
    _write(policy, path, network)
    differences = list(_differences(policy, path, played))
    differing = sum(not each <= TOLERANCE for each in differences)
    if differing > TIES * len(differences):
        raise CodeError(
            f"{network} cannot be exported faithfully: ONNX Runtime gave other actions than RLlib "
            f"on {differing:,} of {len(differences):,} observations. Does it draw at random, or "
            "keep state outside its batch?"
        )
    description = {
        "module": name,
        "agents": [agent.name for agent in agents],
        "env": spec.env,
        "wrapped_in": ["AtariPreprocessing"] * bool(spec.recipe.atari_size)
        + [each.name for each in spec.recipe.wrappers],
        "inputs": [port.to_data() for port in policy.inputs],
        "outputs": [port.to_data() for port in policy.actions],
    }
    return {
        "description": description,
        "observations": len(differences),
        "differing": differing,
        "largest_difference": max(each for each in differences if each <= TOLERANCE),
    }


def _played(player: Any, agents: list[Agent]) -> Iterator[tuple[Agent, list[Turn]]]:
    count, deadline = 0, time.monotonic() + SECONDS
    if player.spec.is_external and not player.kept:
        raise CodeError("No client had sent an observation, so there is none to check it on.")
    for seed in range(len(player.kept)) if player.spec.is_external else itertools.count():
        player.play(seed)
        turns = player.tap.get_wrapper_attr("turns")
        for agent in agents:
            count += len(turns[agent.id])
            yield agent, turns[agent.id]
        if count >= OBSERVATIONS or time.monotonic() > deadline:
            break
    if not count:
        raise CodeError(f"In {SECONDS} seconds of play, none of the module's agents had a turn.")


def _write(policy: Policy, path: Path, network: str) -> None:
    # torch takes an axis of 1 for a constant.
    examples = tuple(torch.tensor(np.stack([port.example] * 2)) for port in policy.inputs)
    batch = {0: torch.export.Dim("batch")}
    try:
        torch.onnx.export(
            policy,
            examples,
            path,
            input_names=[port.name for port in policy.inputs],
            output_names=policy.output_names,
            dynamic_shapes=(tuple(batch for _ in examples),),
            external_data=False,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise CodeError(f"{network} cannot be exported. torch says: {cause}") from error


def _differences(
    policy: Policy, path: Path, played: list[tuple[Agent, list[Turn]]]
) -> Iterator[float]:
    """One for each turn. The model carries its own state through an episode, as it would in use."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for agent, turns in played:
        state = {port.name: port.example[None] for port in policy.states}
        for turn in turns:
            outputs = session.run(policy.output_names, policy.given(agent, turn) | state)
            state = dict(zip(state, outputs[len(policy.actions) :], strict=True))
            parts = zip(tree.flatten(turn.action), outputs, policy.does, strict=False)
            yield max(_difference(taken, given[0], space) for taken, given, space in parts)


def _difference(taken: Any, given: np.ndarray, space: Any) -> float:
    if space.dtype.kind != "f":
        return float(not np.array_equal(taken, given))
    wanted = np.asarray(taken, np.float64)
    gaps = np.abs(wanted - given) / np.maximum(np.abs(wanted), 1)
    if space.dtype == np.float16:  # Its own steps are wider than the tolerance.
        gaps = gaps - np.finfo(np.float16).eps
    return float(np.max(gaps, initial=0))
