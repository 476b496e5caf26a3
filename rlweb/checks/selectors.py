from collections import defaultdict
from typing import Any

from django.db.models import QuerySet

from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.checks.models import Check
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


def log_of(check: Check) -> str:
    latest = check.job.log_chunks.order_by("-pk").values_list("text", flat=True)[:50]
    return "".join(list(latest)[::-1])[-_LOG_CHARACTERS:]
