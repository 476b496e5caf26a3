"""Decides which queued jobs start, and tells the others why they wait.

Jobs start strictly in order, so that small runs never starve a large one. A job keeps no other
waiting if it is held, reserves nothing, or needs nodes that are not there. One that waits for its
project's limit keeps only that project waiting. A script that holds room while it waits for more
may pass the others, since they may be waiting for that room.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from rlweb.cluster.client import RayClient
from rlweb.cluster.fit import find_placement, shortfall
from rlweb.cluster.placement import FreeResources, Holding, Node, free_resources_of, place
from rlweb.runs.models import ON_CLUSTER, QUEUE_ORDER, Job, RayRecord, State, jobs_on_ray
from rlweb.runs.selectors import planning, quotas
from rlweb.runs.services import lifecycle, queueing
from rlweb.scheduler import deadlocks, readings, submission
from trainer.spec.building.bundles import demand_of

MAX_UNRESERVED = 2
"""The most jobs that may run at once without holding a bundle."""
MAX_SERVED = 4
"""The most checkpoints served at once. They are counted apart, as they never end by themselves."""
MAX_IDLE_SCRIPTS = 2
"""The most scripts of a project that may run while training nothing. Each holds some memory."""
MAX_UNPLACED = 2
"""The most jobs whose bundles may wait on Ray, which is how an autoscaler learns of demand."""
COUNTED_AHEAD = 5
"""Runs further back than this are not told their place, which would change at every start."""
RETRY_PAUSE = timedelta(seconds=15)
"""The pause after a job that died before it called in. A dying Ray would use up every retry."""
PAUSED_BY_TUNE = "Waiting for Tune to go on with this trial. Until then it holds no room."

_DEMAND = ("bundles", "strategy", "outside")


def admit(nodes: Sequence[Node], ray: RayClient) -> None:
    readings.settle()
    queued = Job.objects.filter(state=State.QUEUED).order_by(*QUEUE_ORDER)
    # Not prefetched: Django would join the ids with OR, and SQLite takes at most 1,000 of those.
    queued = queued.select_related("run__project").defer("spec", "run__spec")
    # Small jobs go first, or a project's sweep would take each CPU that its limit frees.
    in_order = sorted(queued, key=lambda job: bool(job.bundles))
    held_up = deadlocks.held_up_by(in_order)
    queue = _Queue(nodes, ray, may_pass=held_up)
    reasons = {}
    try:
        for job in in_order:
            if reason := queue.start_or_explain(job):
                reasons[job] = reason
    finally:
        lifecycle.explain_queued(reasons)
    if held_up:
        deadlocks.end_one(deadlocks.held_up_by(list(reasons)), nodes)


class _Queue:
    """One pass over the queued jobs, from the first to the last."""

    def __init__(self, nodes: Sequence[Node], ray: RayClient, may_pass: Collection[Job]) -> None:
        self._nodes = nodes
        self._ray = ray
        self._may_pass = may_pass
        self._ahead = 0
        self._projects_at_limit: set[int] = set()
        self._held_by = cache(quotas.held_by)
        self._shortfalls: dict[str, list[str]] = {}

    def start_or_explain(self, job: Job) -> str:
        """Returns why the job waits, or nothing if it has left the queue."""
        if job.is_held:
            return "Held by an administrator."
        if job.reading_id:
            return queueing.BEING_READ
        if job.options.get("is_paused"):
            return PAUSED_BY_TUNE
        if job.kind == Job.Kind.SCRIPT:
            return self._start_script(job)
        if job.parent_id and not job.demand.everything:
            self._submit(job, [])
            return ""
        if not job.bundles and not job.parent_id:
            return self._limit_reached(job) or self._start_unreserved(job)
        missing = self._missing_for(job)
        if missing and not (settings.RAY_AUTOSCALES and len(self._unplaced) < MAX_UNPLACED):
            short = ". ".join(missing)
            return f"{planning.WAITS_FOR_NODES} {short}. Other runs may pass it."
        if reason := self._limit_reached(job):
            return reason
        is_next = not self._ahead or job in self._may_pass
        reason = self._start(job) if is_next else _place_in_queue(self._ahead)
        if reason:
            self._ahead += 1
        return reason

    def _missing_for(self, job: Job) -> list[str]:
        """Returns what even the idle cluster lacks. A sweep's runs share one answer."""
        demand = repr([getattr(job, name) for name in _DEMAND])
        if demand not in self._shortfalls:
            self._shortfalls[demand] = shortfall(job.demand, free_resources_of(self._nodes))
        return self._shortfalls[demand]

    @cached_property
    def _unplaced(self) -> list[Job]:
        starting = jobs_on_ray().filter(state=State.STARTING).order_by("submitted_at")
        return [job for job in starting.defer("spec") if job.bundles and not job.nodes]

    def _limit_reached(self, job: Job) -> str:
        project = quotas.project_of(job)
        if project is None or not project.limits:
            return ""
        needs = quotas.needs_of(job.demand, job.kind)
        if never_fits := quotas.reasons_over_limit(project, needs):
            return f"{never_fits[0]}. It waits for an administrator to raise the limit."
        if project.pk in self._projects_at_limit and job not in self._may_pass:
            return "Waiting its turn: its project is at its limit."
        if for_now := quotas.reasons_over_limit(project, needs, self._held_by(project)):
            if job.bundles:
                self._projects_at_limit.add(project.pk)
            return f"{for_now[0]}."
        return ""

    @cached_property
    def _unreserved_kinds(self) -> list[str]:
        running = (
            jobs_on_ray()
            .filter(parent=None)
            .exclude(kind=Job.Kind.SCRIPT)
            .values_list("kind", "bundles")
        )
        return [kind for kind, bundles in running if not bundles]

    def _start_unreserved(self, job: Job) -> str:
        served = self._unreserved_kinds.count(Job.Kind.SERVE)
        if job.kind == Job.Kind.SERVE:
            if served >= MAX_SERVED:
                return f"{MAX_SERVED} checkpoints are being served. Stop one."
        elif len(self._unreserved_kinds) - served >= MAX_UNRESERVED:
            return "Waiting for other small jobs to end."
        self._unreserved_kinds.append(job.kind)
        self._submit(job, [])
        return ""

    def _start_script(self, job: Job) -> str:
        """Starts a script, which reserves nothing. Its Algorithms then queue one by one."""
        scripts = jobs_on_ray().filter(kind=Job.Kind.SCRIPT).exclude(children__state__in=ON_CLUSTER)
        if sum(other.options == job.options for other in scripts) >= MAX_IDLE_SCRIPTS:
            return "Waiting for its project's earlier scripts to begin training."
        self._submit(job, [])
        return ""

    def _start(self, job: Job) -> str:
        try:
            _refresh_demand(job)
        except Exception as error:  # Whatever it is, it must not hold up the rest of the queue.
            reason = f"The installed RLlib refuses this spec: {error!r}"
            lifecycle.move(job, [State.QUEUED], State.FAILED, reason)
            return ""
        if _last_job_failed_to_start(job):
            return "Next in the queue. Ray could not start its last job, and is given a moment."
        if starving := self._starving_job():
            return f"Next in the queue, once Ray has placed {starving.label}."
        holdings = planning.holdings()
        free_by_node = _free_for_a_new_job(self._nodes, holdings)
        placed = find_placement(job.demand, free_by_node)
        if placed is None:
            if not settings.RAY_AUTOSCALES or len(self._unplaced) >= MAX_UNPLACED:
                short = "; ".join(shortfall(job.demand, free_by_node))
                holders = planning.waiting_for(holdings)
                in_use = f" In use by {holders}." if holders else ""
                return f"Next in the queue. {short}.{in_use}"
            self._unplaced.append(job)
        self._submit(job, placed or [])
        return ""

    def _starving_job(self) -> Job | None:
        """Returns a job that waits on Ray for room, and that no more jobs may pass.

        Ray gives freed resources to whichever bundles fit, so small jobs could starve it.
        """
        waiting = next((job for job in self._unplaced if not self._missing_for(job)), None)
        if waiting is None:
            return None
        since = Job.objects.filter(submitted_at__gte=waiting.submitted_at)
        reserving = sum(map(bool, since.values_list("bundles", flat=True)))
        return waiting if reserving >= MAX_UNPLACED else None

    def _submit(self, job: Job, nodes: list[str]) -> None:
        with transaction.atomic():
            now = timezone.now()
            if not lifecycle.move(
                job, [State.QUEUED], State.STARTING, nodes=nodes, submitted_at=now
            ):
                return
            if not job.parent_id:
                RayRecord.objects.get_or_create(submission_id=job.submission_id)
        self._held_by.cache_clear()
        if not job.parent_id:  # A script builds its Algorithm once it is no longer told to wait.
            submission.submit(job, self._ray)


def _last_job_failed_to_start(job: Job) -> bool:
    just_ended = Job.objects.filter(run=job.run_id, ended_at__gt=timezone.now() - RETRY_PAUSE)
    return bool(job.retry) and just_ended.filter(state=State.FAILED, token_digest=None).exists()


def _place_in_queue(ahead: int) -> str:
    if ahead > COUNTED_AHEAD:
        return f"Waiting its turn: more than {COUNTED_AHEAD} runs are ahead in the queue."
    runs = "1 run is" if ahead == 1 else f"{ahead} runs are"
    return f"Waiting its turn: {runs} ahead in the queue."


def _free_for_a_new_job(nodes: Sequence[Node], holdings: Sequence[Holding]) -> list[FreeResources]:
    """Returns the resources on each node that a new job could have.

    Bundles that have no node yet, or have lost theirs, get the first room that Ray finds for them.
    """
    free_by_node = {free.id: free for free in free_resources_of(nodes, holdings)}
    for job in jobs_on_ray().only("nodes", *_DEMAND).order_by("submitted_at"):
        pairs = zip_longest(job.demand.everything, job.nodes)
        unplaced = [
            bundle.resources for bundle, node in pairs if bundle and node not in free_by_node
        ]
        their_nodes = place(unplaced, "PACK", free_by_node.values()) or []
        for resources, node in zip(unplaced, their_nodes, strict=False):
            free_by_node[node].take(resources)
    return list(free_by_node.values())


def _refresh_demand(job: Job) -> None:
    """Computes a training job's bundles again, if RLlib or rlweb was upgraded since its launch.

    Otherwise the worker need not import RLlib. Only a job can compute a source's bundles.
    """
    if job.kind != Job.Kind.TRAIN or "source" in job.spec or _was_planned_by_this_release(job):
        return
    if (demand := demand_of(job.parsed_spec)) != job.demand:
        Job.objects.filter(pk=job.pk).update(**demand.to_data())
        job.refresh_from_db()


def _was_planned_by_this_release(job: Job) -> bool:
    modules = [find_spec(name) for name in ("ray", demand_of.__module__)]
    installed_at = max(Path(str(module.origin)).stat().st_ctime for module in modules if module)
    return job.run is not None and job.run.created_at.timestamp() > installed_at
