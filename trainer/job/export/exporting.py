"""Writes a policy's ONNX file, and checks that ONNX Runtime takes the actions that RLlib took."""

import itertools
import time
from collections.abc import Iterator, Sized
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
import tree
from numpy.typing import ArrayLike
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.env_runner import EnvRunner

from trainer.envs.agents import Agent
from trainer.envs.interfaces import GymEnv, Space
from trainer.envs.wrappers.playback import Turn
from trainer.job.export.policy import Policy
from trainer.spec.model import Spec
from trainer.user_code import CodeError

OBSERVATIONS, SECONDS = 500, 30
"""The file is checked on this many observations, or on as many as this time allows."""
TOLERANCE = 1e-4
"""How far a continuous action may differ: relative to its size, or absolute if that is below 1."""
MAX_DIFFERING_SHARE = 0.004
"""The share of actions that may differ: between two that are all but equal, rounding decides."""


class Player(Protocol):
    """A checkpoint, loaded into an env runner whose environment has a `Playback` wrapper."""

    spec: Spec
    chosen_agents: list[Agent]
    modules: dict[str, RLModule]
    runner: EnvRunner
    playback: GymEnv
    client_episodes: Sized
    """The episodes that were kept from an external run's clients."""

    def play(self, seed: int) -> object: ...


def export(player: Player, name: str, path: Path) -> dict[str, Any]:
    """Returns the fields of an `Exported` event. Raises CodeError for what cannot be exported."""
    packages = ("onnx", "onnxscript", "onnxruntime")
    if missing := [package for package in packages if not find_spec(package)]:
        raise CodeError(f"To export, the cluster's Python needs {', '.join(missing)}.")
    spec, module = player.spec, player.modules[name]
    network = type(module).__name__
    if not isinstance(module, torch.nn.Module):
        raise CodeError(f"{network} cannot be exported: it is not a torch module.")
    agents = player.chosen_agents
    policy = Policy(player.runner, module, spec, agents).eval()
    played = list(_play_episodes(player, agents))
    _write(policy, path, network)
    differences = list(_differences(policy, path, played))
    tolerated = [difference for difference in differences if difference <= TOLERANCE]
    differing = len(differences) - len(tolerated)
    if differing > MAX_DIFFERING_SHARE * len(differences):
        raise CodeError(
            f"{network} cannot be exported faithfully: ONNX Runtime gave other actions than RLlib "
            f"on {differing:,} of {len(differences):,} observations. Does it draw at random, or "
            "keep state outside its batch?"
        )
    preprocessing = ["AtariPreprocessing"] if spec.recipe.atari_size else []
    description = {
        "module": name,
        "agents": [agent.name for agent in agents],
        "env": spec.env,
        "wrapped_in": preprocessing + [wrapper.name for wrapper in spec.recipe.wrappers],
        "inputs": [port.to_data() for port in policy.inputs],
        "outputs": [port.to_data() for port in policy.actions],
    }
    return {
        "description": description,
        "observations": len(differences),
        "differing": differing,
        "largest_difference": max(tolerated),
    }


def _play_episodes(player: Player, agents: list[Agent]) -> Iterator[tuple[Agent, list[Turn]]]:
    """Plays episodes, and yields each agent with its turns in each, until there are enough."""
    count, deadline = 0, time.monotonic() + SECONDS
    if player.spec.is_external and not player.client_episodes:
        raise CodeError("No client had sent an observation, so there is none to check it on.")
    seeds = range(len(player.client_episodes)) if player.spec.is_external else itertools.count()
    for seed in seeds:
        player.play(seed)
        turns = player.playback.get_wrapper_attr("turns")
        for agent in agents:
            count += len(turns[agent.id])
            yield agent, turns[agent.id]
        if count >= OBSERVATIONS or time.monotonic() > deadline:
            break
    if not count:
        raise CodeError(f"In {SECONDS} seconds of play, none of the module's agents had a turn.")


def _write(policy: Policy, path: Path, network: str) -> None:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    # torch takes an axis of 1 for a constant.
    examples = tuple(torch.tensor(np.stack([port.example] * 2)) for port in policy.inputs)
    batch = {0: torch.export.Dim("batch")}
    try:
        program = torch.onnx.export(
            policy,
            examples,
            input_names=[port.name for port in policy.inputs],
            output_names=policy.output_names,
            dynamic_shapes=(tuple(batch for _ in examples),),
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise CodeError(f"{network} cannot be exported. torch says: {cause}") from error
    assert program
    # torch notes a traceback on each node, with this machine's paths and lines of the user's code.
    ClearMetadataAndDocStringPass()(program.model)
    program.save(path, external_data=False)


def _differences(
    policy: Policy, path: Path, played: list[tuple[Agent, list[Turn]]]
) -> Iterator[float]:
    """Yields, for each turn, how far ONNX Runtime's action is from the one that RLlib took.

    The model carries its own state through an episode, as it would in use.
    """
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for agent, turns in played:
        state = {port.name: port.example[None] for port in policy.states}
        for turn in turns:
            outputs = session.run(policy.output_names, policy.inputs_for(agent, turn) | state)
            state = dict(zip(state, outputs[len(policy.actions) :], strict=True))
            parts = zip(tree.flatten(turn.action), outputs, policy.action_spaces, strict=False)
            yield max(_difference(taken, exported[0], space) for taken, exported, space in parts)


def _difference(taken: ArrayLike, exported: np.ndarray, space: Space) -> float:
    if np.dtype(space.dtype).kind != "f":
        return float(not np.array_equal(taken, exported))
    expected = np.asarray(taken, np.float64)
    gaps = np.abs(expected - exported) / np.maximum(np.abs(expected), 1)
    if space.dtype == np.float16:  # Its own steps are wider than the tolerance.
        gaps = gaps - np.finfo(np.float16).eps
    return float(np.max(gaps, initial=0))
