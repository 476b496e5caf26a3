"""Names for groups of agents, for environments whose agent ids are too many to keep apart."""

import re

MAX_AGENTS = 1000
"""Up to this many ids are kept apart, in a run's totals and in its metrics."""
ALL = "**"
"""The name of the group that has every agent. Ids that are only a number are in the group `*`."""
_PER_AGENT_METRIC = re.compile(
    r"agent_(steps|episode_returns_mean|step_utilization|actual_n_step)"
    r"|num_agent_(steps|episodes|resamples)\w*"
)
_AGENT_METRIC_PATH = re.compile(
    rf"(evaluation/)?(env_runners|replay_buffer)/({_PER_AGENT_METRIC.pattern})/(?P<agent>.+)"
)
_SERIAL = re.compile(r"(?<![A-Za-z])[0-9a-f]{8}|\d")
"""Finds where an id begins to vary: at a hexadecimal word, as in a UUID, or at a digit."""


def group_of(agent: str) -> str:
    """Returns `car_*` for `car_1207`. An id with no number in it is a group of its own."""
    serial = _SERIAL.search(agent)
    return agent[: serial.start()] + "*" if serial else agent


def is_by_agent(metric: object) -> bool:
    """Returns whether RLlib keeps this metric for each agent, as it does `agent_steps`."""
    return isinstance(metric, str) and bool(_PER_AGENT_METRIC.fullmatch(metric))


def without_excess_agents(metrics: dict[str, float], known: set[str]) -> dict[str, float]:
    """Drops the metrics of all agents but the first MAX_AGENTS, whose ids it collects in `known`.

    rlweb does not alter how a user's own script logs, so there each new id would add more metrics.
    """
    kept = {}
    for name, value in metrics.items():
        if (found := _AGENT_METRIC_PATH.fullmatch(name)) and not name.endswith("*"):
            if len(known) < MAX_AGENTS:
                known.add(found["agent"])
            if found["agent"] not in known:
                continue
        kept[name] = value
    return kept
