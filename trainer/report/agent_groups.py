"""Names for groups of agents, for environments whose agent ids are too many to keep apart."""

import re

MAX_AGENTS = 1000
"""Up to this many ids are kept apart, in a run's totals and in its metrics."""
ALL = "**"
"""The group of every agent. Ids that are only a number make up the group `*`."""
_BY_AGENT = re.compile(
    r"agent_(steps|episode_returns_mean|step_utilization|actual_n_step)"
    r"|num_agent_(steps|episodes|resamples)\w*"
)
_OF_AN_AGENT = re.compile(
    rf"(evaluation/)?(env_runners|replay_buffer)/({_BY_AGENT.pattern})/(?P<agent>.+)"
)
_SERIAL = re.compile(r"(?<![A-Za-z])[0-9a-f]{8}|\d")
"""Where the part of an id that varies begins: at a hexadecimal word, as in a UUID, or a digit."""


def group_of(agent: str) -> str:
    """Returns `car_*` for `car_1207`. An id with no number in it is a group of its own."""
    serial = _SERIAL.search(agent)
    return agent[: serial.start()] + "*" if serial else agent


def is_by_agent(metric: object) -> bool:
    """Returns whether RLlib keeps this metric for each agent, as it does `agent_steps`."""
    return isinstance(metric, str) and bool(_BY_AGENT.fullmatch(metric))


def without_excess_agents(metrics: dict[str, float], known: set[str]) -> dict[str, float]:
    """Returns the metrics less those of agents past the first MAX_AGENTS, who are put in `known`.

    rlweb does not alter how someone's own script logs, so there each new id adds metrics for ever.
    """
    kept = {}
    for name, value in metrics.items():
        if (found := _OF_AN_AGENT.fullmatch(name)) and not name.endswith("*"):
            if len(known) < MAX_AGENTS:
                known.add(found["agent"])
            if found["agent"] not in known:
                continue
        kept[name] = value
    return kept
