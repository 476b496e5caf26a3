"""The modules that someone has chosen for a replay, in place of those that the mapping draws."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from trainer.envs.agents import Agent
from trainer.spec.problems import suggest


def chosen_for(agent: str, chosen: Mapping[str, str]) -> str:
    """Returns the module under the agent's own name, or else under the first pattern that fits."""
    by_pattern = (module for pattern, module in chosen.items() if fnmatchcase(agent, pattern))
    return chosen.get(agent) or next(by_pattern, "")


def faults_in(
    chosen: Mapping[str, str], agents: Sequence[Agent], usual: Mapping[str, Collection[str]]
) -> Iterator[str]:
    """Yields a sentence for each choice that cannot be played.

    `usual` has the modules that may play each agent in training. A module can also play any agent
    with the spaces and the mask of one of its own.
    """
    names = [agent.name for agent in agents]
    for pattern in chosen:
        if not any(name == pattern or fnmatchcase(name, pattern) for name in names):
            listed = ", ".join(names[:10]) + (", …" if names[10:] else "")
            yield f"No agent is called {pattern}. There are {listed}.{suggest(pattern, names)}"
    refused = set()
    for agent in agents:
        module = chosen_for(agent.name, chosen)
        if not module or module in refused or module in usual[agent.name]:
            continue
        own = next((other for other in agents if module in usual[other.name]), None)
        if own and not (own.is_like(agent) and own.has_mask == agent.has_mask):
            refused.add(module)
            yield f"{module} cannot play {agent.name}, whose spaces differ from {own.name}'s."
