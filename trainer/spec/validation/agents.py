"""Holds a spec against its environment's agents: their spaces and masks."""

import math
from collections.abc import Iterator

from gymnasium.spaces import Graph, OneOf, Sequence, Text

from trainer.algorithms import OFFERED
from trainer.envs import registry
from trainer.envs.agents import SINGLE_AGENT, Agent, are_several
from trainer.envs.spaces import ARRAYS, leaves_of
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.fitting import acting_space, action_connectors
from trainer.spec.model import Spec
from trainer.spec.observations import ACTION_MASK, has_own_network, is_masked
from trainer.spec.problems import Problems


def has_several(spec: Spec, agents: tuple[Agent, ...]) -> bool:
    """Returns whether the environment has several agents.

    Until a job has built a package's environment, its mapping is taken at its word.
    """
    if agents:
        return are_several(agents)
    return spec.is_multi_agent if spec.recipe.runs_own_code else registry.is_multi_agent(spec.env)


def check_algorithm(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    adapter = spec.adapter
    if fault := next((fault for agent in agents for fault in _unfit_spaces(spec, agent)), None):
        problems.error(ENV, fault)
        return
    for refusal in adapter.check_actions(spec, [agent.action_space for agent in agents]):
        problems.error(*refusal)
    if (spec.is_offline or not adapter.several_agents) and has_several(spec, agents):
        problems.error("algorithm", f"RLlib's {adapter.name} cannot learn for several agents.")
    elif spec.is_offline and action_connectors(spec, agents):
        needs = (
            f"{adapter.name} takes a data set's actions only as flat floats or as choices from 0"
        )
        problems.error("algorithm", f"{needs}, and {spec.env} has {agents[0].action_space}.")
    for agent in agents:
        kind = type(acting_space(spec, agent)).__name__
        if kind not in adapter.actions and not spec.code.has_own_network:
            needs = f"{adapter.name} needs {' or '.join(adapter.actions)} actions"
            problems.error("algorithm", f"{needs}, and {spec.env} has {agent.action_space}.")
    if not adapter.masks and any(is_masked(spec, agent) for agent in agents):
        able = ", ".join(name for name, other in OFFERED.items() if other.masks)
        problems.error(
            "algorithm",
            f"{spec.env} gives an action mask, which {adapter.name} would ignore. Choose one of "
            f"{able}; or, to allow illegal actions, set {ACTION_MASK} to false.",
            {ACTION_MASK: False},
        )


def _unfit_spaces(spec: Spec, agent: Agent) -> Iterator[str]:
    """Yields why the agent's spaces cannot be trained on.

    The user's own network or connectors may take any space, if it reaches them. With one agent,
    RLlib first batches each element, which it cannot do for those of no fixed shape.
    """
    is_single = agent.id == SINGLE_AGENT
    for noun, space, connectors in (
        ("observation", agent.observation_space, "connectors"),
        ("action", agent.action_space, "action_connectors"),
    ):
        subject = f"The {noun} space" if is_single else f"The {noun} space of {agent.name}"
        is_own = has_own_network(spec, agent) or spec.code.named(connectors)
        parts = dict(leaves_of(space))
        for path, part in parts.items():
            is_unbatched = is_single and isinstance(part, Text | Sequence | Graph | OneOf)
            if is_unbatched or not (is_own or isinstance(part, ARRAYS)):
                kind = type(part).__name__
                found = f"has a {kind} space at {path}" if path else f"is a {kind} space"
                yield (
                    f"{subject} {found}, which RLlib cannot take. "
                    "Turn it into arrays of a fixed shape, with a wrapper in code.wrappers."
                )
        if not any(math.prod(part.shape or ()) for part in parts.values()):
            yield f"{subject} is {space}, which holds nothing."
