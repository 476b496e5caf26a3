"""Reads a built Algorithm's settings, its layers, and where Ray has placed its actors."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import ray

from trainer import ray_internals
from trainer.report.events import Actor, Started
from trainer.spec.batches import BATCH, PER_LEARNER, batch_in_use
from trainer.spec.fields.catalog import settings_of, value_in
from trainer.spec.paths import spec_from

if TYPE_CHECKING:
    import torch
    from ray.rllib.algorithms import Algorithm
    from ray.rllib.core.learner.learner import Learner
    from ray.rllib.core.rl_module import RLModule
    from ray.rllib.utils.actor_manager import RemoteCallResults

ActorPlacement = tuple[str, dict[str, float]]
"""An actor's node, and what it holds there."""


def started(algorithm: Algorithm, name: str, nodes: list[str]) -> Started:
    """Returns the event for a built Algorithm. The old API stack has no learner to ask."""
    packages = {package: version(package) for package in ("ray", "torch", "gymnasium")}
    has_learner = algorithm.learner_group is not None
    return Started(
        nodes=nodes,
        actors=actors(algorithm) if has_learner else [],
        versions={"python": platform.python_version(), **packages},
        config=effective_config(algorithm, name),
        layers=layers(algorithm) if has_learner else {},
    )


def effective_config(algorithm: Algorithm, name: str) -> dict[str, Any]:
    """Returns the values that the built Algorithm uses, as a spec's `config`."""
    paths = (path for path, setting in settings_of(name).items() if not setting.ignored)
    config = algorithm.config
    values = {path: value_in(config, path) for path in paths}
    if BATCH in values:
        batch = batch_in_use(config, name)
        values |= {BATCH: batch, PER_LEARNER: batch // (config.num_learners or 1)}
    return spec_from(values)["config"]


def layers(algorithm: Algorithm) -> dict[str, dict[str, list[int]]]:
    """Returns the shapes of the learner's parameters, by module and by parameter."""
    return answers(algorithm.learner_group.foreach_learner(_shapes))[0]


def _shapes(learner: Learner) -> dict[str, dict[str, list[int]]]:
    return {
        name: {key: list(parameter.shape) for key, parameter in parameters_of(module.unwrapped())}
        for name, module in learner.module.items()
    }


def parameters_of(module: RLModule) -> list[tuple[str, torch.nn.Parameter]]:
    """Returns the named parameters. A module that only follows a rule may have none."""
    return list(module.named_parameters()) if hasattr(module, "named_parameters") else []


def actors(algorithm: Algorithm) -> list[Actor]:
    """Returns each actor with its node and its bundle.

    RLlib pins its runners to bundles by position. Learners and aggregators take any.
    """
    return [actor_holding(role, *placement) for role, placement in _placements(algorithm)]


def actor_holding(role: str, node: str, held: dict[str, float]) -> Actor:
    """Returns an actor's record, with its bundle read from the names of the resources it holds.

    Ray's own resource `bundle` is left out, since it may come from any bundle on the node.
    """
    amounts = {ray_internals.parse_resource(name): amount for name, amount in held.items()}
    amounts = {
        resource: amount for resource, amount in amounts.items() if resource.name != "bundle"
    }
    index = next((resource.bundle for resource in amounts if resource.bundle is not None), None)
    resources = {resource.name: amount for resource, amount in amounts.items()}
    return Actor(role=role, node=node, bundle=index, resources=resources)


def _placements(algorithm: Algorithm) -> Iterator[tuple[str, ActorPlacement]]:
    yield "main process", own_placement()
    remote = {}
    for kind, group in (
        ("env runner", algorithm.env_runner_group),
        ("evaluation runner", algorithm.eval_env_runner_group),
    ):
        if group:
            remote[kind] = group.foreach_env_runner(own_placement, local_env_runner=False)
    if group := getattr(algorithm, "offline_eval_runner_group", None):
        remote["offline evaluation runner"] = group.foreach_runner(
            own_placement, local_runner=False
        )
    if algorithm.config.num_learners:
        remote["learner"] = answers(algorithm.learner_group.foreach_learner(own_placement))
    if manager := ray_internals.aggregators(algorithm):
        remote["aggregator"] = answers(manager.foreach_actor(own_placement))
    for kind, placements in remote.items():
        yield from (
            (f"{kind} {number}", placement) for number, placement in enumerate(placements, start=1)
        )


def own_placement(actor: object = None) -> ActorPlacement:
    """Returns the placement of the actor in which it is called."""
    return ray.get_runtime_context().get_node_id(), ray_internals.held_resources()


def answers(results: RemoteCallResults) -> list[Any]:
    """Returns the value of each remote call, or raises the first one's error."""
    return [result.get() for result in results]
