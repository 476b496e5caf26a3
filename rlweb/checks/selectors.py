from collections import defaultdict
from typing import Any

from django.db.models import QuerySet

from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.checks.models import Check
from rlweb.runs.models import State
from trainer.diagnostics.probes.catalog import PROBES
from trainer.envs.agents import Agent

_LOG_CHARACTERS = 20_000


def checks_of(user: User) -> QuerySet[Check]:
    return Check.objects.filter(project__in=projects_of(user)).select_related("job")


def agent_groups(check: Check) -> list[dict[str, Any]]:
    """Returns the check's agents, grouped by their spaces."""
    groups = defaultdict(list)
    for agent in map(Agent.from_data, check.agents):
        alike = (str(agent.observation_space), str(agent.action_space), agent.has_mask)
        groups[alike].append(agent.name)
    return [
        {
            "names": names,
            "observation_space": observation_space,
            "action_space": action_space,
            "has_mask": has_mask,
        }
        for (observation_space, action_space, has_mask), names in groups.items()
    ]


def probe_rows(check: Check) -> list[dict[str, Any]]:
    """Returns each probe of a setup test with its results so far. One may be in progress."""
    rows: list[dict[str, Any]] = [
        {"probe": probe, "results": [one for one in check.probes if one["probe"] == name]}
        for name, probe in PROBES.items()
    ]
    for row in rows:
        row["has_failed"] = any(one["outcome"] == "failed" for one in row["results"])
    if check.modules and (current := next((row for row in rows if not row["results"]), None)):
        current["is_current"] = True
    return rows


def broken_steps(check: Check) -> list[dict[str, str]]:
    """Returns the step that each failed module is blamed on."""
    failures = [(one, PROBES[one["probe"]]) for one in check.probes if one["outcome"] == "failed"]
    return [
        {"module": one["module"], "probe": probe.name, "step": probe.step, "hint": probe.hint}
        for one, probe in failures
    ]


def summary_of(check: Check) -> str:
    """Returns what a setup test has come to, or "" if it has not run to its end."""
    if check.job.state != State.FINISHED:
        return ""
    if broken := broken_steps(check):
        modules = defaultdict(list)
        for one in broken:
            modules[one["step"]].append(one["module"])
        if len(check.modules) == 1:
            return f"The broken step is {broken[0]['step']}."
        return " ".join(
            f"The broken step of {', '.join(names)} is {step}." for step, names in modules.items()
        )
    outcomes = {result["outcome"] for result in check.probes}
    if "unclear" in outcomes:
        return "No probe has failed, but not all could be decided."
    if "passed" not in outcomes:
        return "Nothing could be probed."
    which = "every probe that applies" if "skipped" in outcomes else "all five probes"
    return (
        f"The network, the Learner and the connectors pass {which}. If a run does not learn, "
        "look first at its settings and its environment."
    )


def log_of(check: Check) -> str:
    latest = check.job.log_chunks.order_by("-pk").values_list("text", flat=True)[:50]
    return "".join(list(latest)[::-1])[-_LOG_CHARACTERS:]
