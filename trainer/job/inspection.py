"""Asks a built Algorithm what it really is: its settings, its layers, and where its actors sit."""

import re
from collections.abc import Iterator
from typing import Any

import ray

from trainer import ray_internals
from trainer.report.events import Actor
from trainer.spec.batches import BATCH, PER_LEARNER, batch_in_use
from trainer.spec.fields.catalog import settings_of, value_in
from trainer.spec.paths import spec_from

ActorPlacement = tuple[str, dict[str, float]]
"""An actor's node, and what it holds there."""


def effective_config(algorithm: Any, name: str) -> dict[str, Any]:
    live = (path for path, setting in settings_of(name).items() if not setting.ignored)
    config = algorithm.config
    values = {path: value_in(config, path) for path in live}
    batch = batch_in_use(config, name)
    values |= {BATCH: batch, PER_LEARNER: batch // (config.num_learners or 1)}
    return spec_from(values)["config"]


def layers(algorithm: Any) -> dict[str, dict[str, list[int]]]:
    """The shape of each of each module's parameters, as the learner has them."""
    return answers(algorithm.learner_group.foreach_learner(_shapes))[0]


def _shapes(learner: Any) -> dict[str, dict[str, list[int]]]:
    return {
        name: {key: list(each.shape) for key, each in parameters_of(module.unwrapped())}
        for name, module in learner.module.items()
    }


def parameters_of(module: Any) -> list[tuple[str, Any]]:
    """A module that only follows a rule need not be one of torch's."""
    return list(module.named_parameters()) if hasattr(module, "named_parameters") else []


def actors(algorithm: Any) -> list[Actor]:
    """RLlib pins its runners to bundles by position. Learners and aggregators take any."""
    return [actor_holding(role, *each) for role, each in _seats(algorithm)]


def actor_holding(role: str, node: str, held: dict[str, float]) -> Actor:
    """Ray's own token, `bundle`, says nothing: it may come from any bundle on the node."""
    parts = (re.fullmatch(r"(.+?)(?:_group(?:_(\d+))?_[0-9a-f]+)?", name) for name in held)
    real = [match for match in parts if match and match[1] != "bundle"]
    index = next((int(match[2]) for match in real if match[2]), None)
    resources = {match[1]: held[match[0]] for match in real}
    return Actor(role=role, node=node, bundle=index, resources=resources)


def _seats(algorithm: Any) -> Iterator[tuple[str, ActorPlacement]]:
    yield "main process", seat()
    remote = {}
    for kind, group in (
        ("env runner", algorithm.env_runner_group),
        ("evaluation runner", algorithm.eval_env_runner_group),
    ):
        if group:
            remote[kind] = group.foreach_env_runner(seat, local_env_runner=False)
    if group := getattr(algorithm, "offline_eval_runner_group", None):
        remote["offline evaluation runner"] = group.foreach_runner(seat, local_runner=False)
    if algorithm.config.num_learners:
        remote["learner"] = answers(algorithm.learner_group.foreach_learner(seat))
    if manager := ray_internals.aggregators(algorithm):
        remote["aggregator"] = answers(manager.foreach_actor(seat))
    for kind, seats in remote.items():
        yield from ((f"{kind} {number}", each) for number, each in enumerate(seats, start=1))


def seat(actor: Any = None) -> ActorPlacement:
    return ray.get_runtime_context().get_node_id(), ray_internals.held_resources()


def answers(results: Any) -> list[Any]:
    return [each.get() for each in results]
