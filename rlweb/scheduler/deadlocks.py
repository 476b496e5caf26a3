"""Keeps scripts from waiting for each other for ever.

A script may hold one Algorithm while it waits for room for the next. It gives nothing back until
that wait ends.
"""

from collections import defaultdict
from collections.abc import Sequence

from django.conf import settings

from rlweb.cluster.fit import find_placement
from rlweb.cluster.placement import Node, free_resources_of
from rlweb.runs.models import ON_CLUSTER, Job, State
from rlweb.runs.selectors import planning, quotas
from rlweb.scheduler import retries

REFUSAL = (
    "It could never start: its script and another each wait for room that the other's Algorithms "
    "hold. Call stop() on those that the script is done with, or run one script after the other."
)


def held_up_by(queued: Sequence[Job]) -> dict[Job, list[Job]]:
    """Returns, for each queued job that holds any up, the jobs that cannot end while it waits."""
    waiting = [job for job in queued if job.parent_id and not job.is_held]
    waiting = [job for job in waiting if not job.options.get("is_paused")]
    if not waiting:
        return {}
    by_script = defaultdict(list)
    holders = Job.objects.filter(state__in=ON_CLUSTER).exclude(parent=None).select_related("run")
    for holder in holders.defer("effective_config", "layers", "spec", "run__spec"):
        if holder.demand.everything:
            by_script[holder.parent_id].append(holder)
    first_trials = {job.parent_id: job for job in reversed(waiting) if job.is_in_trial}
    waiting = [job for job in waiting if not job.is_in_trial] + list(first_trials.values())
    found = {job: _held_up_among(by_script[job.parent_id], job) for job in waiting}
    return {job: held for job, held in found.items() if held}


def _held_up_among(siblings: list[Job], job: Job) -> list[Job]:
    if job.is_in_trial:  # While another trial trains, the experiment advances.
        return [] if any(sibling.is_in_trial for sibling in siblings) else siblings
    return [sibling for sibling in siblings if sibling.process == job.process]


def end_one(held_up: dict[Job, list[Job]], nodes: Sequence[Node]) -> None:
    """Fails the youngest script's job, if none of these could start once all other work ended."""
    if len({job.parent_id for job in held_up}) < 2:
        return
    holders = list({holder for held in held_up.values() for holder in held})
    if not any(_fits_beside(holders, job, nodes) for job in held_up):
        youngest = max(held_up, key=lambda job: (job.parent_id, job.pk))
        retries.end(youngest, [State.QUEUED], State.FAILED, REFUSAL)


def _fits_beside(holders: list[Job], job: Job, nodes: Sequence[Node]) -> bool:
    assert job.run
    project = job.run.project
    own = [holder for holder in holders if holder.run and holder.run.project_id == project.pk]
    if quotas.reasons_over_limit(project, quotas.needs_of(job.demand), quotas.needs_of_all(own)):
        return False
    free = free_resources_of(nodes, planning.holdings_of(holders))
    return settings.RAY_AUTOSCALES or find_placement(job.demand, free) is not None
