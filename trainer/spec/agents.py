"""Holds a spec against its environment's agents: their spaces and masks."""

from gymnasium.spaces import Discrete

from trainer.envs import registry
from trainer.envs.agents import Agent, are_several
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.model import Spec
from trainer.spec.observations import ACTION_MASK, is_masked
from trainer.spec.problems import Problems


def has_several(spec: Spec, agents: tuple[Agent, ...]) -> bool:
    """Until a job has built a package's environment, its mapping rules are taken at their word."""
    if agents:
        return are_several(agents)
    return bool(spec.mapping) if spec.recipe.runs_own_code else registry.is_multi_agent(spec.env)


def check_algorithm(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    row = ALGORITHMS[spec.algorithm]
    if spec.get("training.twin_q") is False and any(
        isinstance(agent.action_space, Discrete) for agent in agents
    ):
        message = "With discrete actions, RLlib's SAC needs both critics."
        problems.error("training.twin_q", message, {"training.twin_q": None})
    if spec.is_offline and has_several(spec, agents):
        problems.error("algorithm", f"RLlib's {row.name} cannot learn for several agents.")
    for space in (agent.action_space for agent in agents):
        if type(space).__name__ not in row.actions and not spec.code.has_own_network:
            needs = f"{row.name} needs {' or '.join(row.actions)} actions"
            problems.error("algorithm", f"{needs}, and {spec.env} has {space}.")
    if not row.masks and any(is_masked(spec, agent) for agent in agents):
        able = ", ".join(name for name, each in ALGORITHMS.items() if each.masks)
        problems.error(
            "algorithm",
            f"{spec.env} gives an action mask, which {row.name} would ignore. Choose one of "
            f"{able}; or, to allow illegal actions, set {ACTION_MASK} to false.",
            {ACTION_MASK: False},
        )
