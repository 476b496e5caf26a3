"""Builds a spec's networks with no memory behind them, to meet RLlib's errors before a job does."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from trainer.algorithms import ALGORITHMS
from trainer.envs import spaces as codec
from trainer.envs.agents import Agent
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.fields.catalog import MODEL
from trainer.spec.fitting import Spaces, fit_to_agents, model_config_of
from trainer.spec.model import Spec
from trainer.spec.problems import Problems
from trainer.spec.validation.multi_agent_checks import knows_who_plays

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig


def knows_networks(spec: Spec, agents: Sequence[Agent]) -> bool:
    """Returns whether the modules' spaces and classes can be told without the user's code."""
    is_hidden = spec.code.named("connectors") or spec.code.one("algorithm")
    return bool(agents) and not is_hidden and knows_who_plays(spec, agents)


def check_networks(spec: Spec, config: AlgorithmConfig, spaces: Spaces, problems: Problems) -> None:
    spaces = {module: pair for module, pair in spaces.items() if _is_rllibs(spec, module)}
    if spaces and config.model_config.get("fcnet_hiddens") == []:
        problems.error(f"{MODEL}.fcnet_hiddens", "RLlib's encoder needs one layer at least.")
        return
    changed = [path for path in spec.values if path.startswith(MODEL)]
    for module, pair in spaces.items():
        model_config = config.model_config | model_config_of(spec, module, pair)
        has_own = bool(spec.module(module).model_config) and module not in spec.snapshots
        if has_own and model_config.get("fcnet_hiddens") == []:
            problems.error(f"modules.{module}", "RLlib's encoder needs one layer at least.")
        described = [codec.to_data(space) for space in pair]
        if not (fault := _fault(spec.algorithm, json.dumps([model_config, *described]))):
            continue
        at_fault = f"modules.{module}" if has_own else "algorithm"
        for path in sorted(changed, key=lambda path: not path.endswith("use_lstm")):
            without = {k: v for k, v in model_config.items() if f"{MODEL}.{k}" != path}
            if _fault(spec.algorithm, json.dumps([without, *described])) != fault:
                at_fault = path
        problems.error(at_fault, f"RLlib cannot build the network: {fault}")


def _is_rllibs(spec: Spec, module: str) -> bool:
    return spec.module(module).has_network and not spec.network_of(module).is_own


def layers_of(spec: Spec, agents: Sequence[Agent]) -> dict[str, Any]:
    """Returns each module's spaces, and its parameters' shapes if RLlib makes its network."""
    config = algorithm_config(spec)
    found = {}
    for module, pair in fit_to_agents(config, spec, agents).items():
        model_config = config.model_config | model_config_of(spec, module, pair)
        described = [codec.to_data(space) for space in pair]
        request = json.dumps([model_config, *described])
        layers = _built(spec.algorithm, request)[1] if _is_rllibs(spec, module) else None
        found[module] = (_less_bounds(described), layers)
    return found


def _less_bounds(data: object) -> Any:
    if isinstance(data, dict):
        return {k: _less_bounds(v) for k, v in data.items() if k not in ("low", "high", "dtype")}
    return list(map(_less_bounds, data)) if isinstance(data, list) else data


def _fault(algorithm: str, request: str) -> str:
    return _built(algorithm, request)[0]


@lru_cache(maxsize=256)
def _built(algorithm: str, request: str) -> tuple[str, dict[str, tuple[int, ...]]]:
    """Builds a network, and returns RLlib's error or else the shape of each parameter."""
    import torch

    model_config, *spaces = json.loads(request)
    module = ALGORITHMS[algorithm].new_config().get_default_rl_module_spec()
    module.observation_space, module.action_space = map(codec.from_data, spaces)
    module.model_config = model_config
    try:
        # RLlib makes that parameter with a constructor that cannot be on the meta device.
        with torch.device("cpu" if model_config.get("free_log_std") else "meta"):
            parameters = module.build().named_parameters()
    except Exception as error:  # RLlib refuses with errors of many types.
        return " ".join(str(error).split())[:400] or type(error).__name__, {}
    return "", {name: tuple(parameter.shape) for name, parameter in parameters}
