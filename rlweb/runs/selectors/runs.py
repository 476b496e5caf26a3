from dataclasses import dataclass
from typing import Any

from django.db.models import F, IntegerField, Prefetch, Q, QuerySet
from django.db.models.functions import Coalesce

from rlweb.accounts.access import AnyRequest, permitted_or_404
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.runs.models import Checkpoint, Job, LogChunk, Run
from trainer.spec.blocks.stopping import BUDGETS, CONDITIONS
from trainer.spec.building.bundles import Bundle

NOT_SUPERSEDED = Q(job__superseded_after=None) | Q(iteration__lte=F("job__superseded_after"))
"""Keeps the rows, each of a job and an iteration, that no resume has gone back on."""


def runs_of(user: User) -> QuerySet[Run]:
    return Run.objects.filter(project__in=projects_of(user))


def deleted_runs_of(user: User) -> QuerySet[Run]:
    """Returns the deleted runs of their projects that can still be restored."""
    return restorable_runs().filter(project__in=projects_of(user))


def with_training_jobs(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Prefetches the runs' training jobs, with just the fields that reading points needs."""
    jobs = Job.objects.filter(kind=Job.Kind.TRAIN).only("run", "kind", "superseded_after")
    return runs.prefetch_related(Prefetch("jobs", jobs))


def run_or_404(request: AnyRequest, pk: int) -> Run:
    return permitted_or_404(request, runs_of(user_of(request)).prefetch_related("jobs"), pk=pk)


def lineage_of(run: Run) -> list[Checkpoint]:
    """Returns the checkpoint that the run was forked from, then its parent's, and so on."""
    starts = []
    while run.forked_from:
        starts.append(run.forked_from)
        run = run.forked_from.run
    return starts


def log_chunks_of(run: Run) -> QuerySet[LogChunk]:
    """Returns its training jobs' logs, and that of the script that made the run, if one did."""
    jobs = run.jobs.filter(kind=Job.Kind.TRAIN)
    return LogChunk.objects.filter(
        job__in=jobs.values_list(Coalesce("parent", "pk", output_field=IntegerField()))
    )


def text_of_log(chunks: QuerySet[LogChunk]) -> str:
    return "".join(chunks.order_by("pk").values_list("text", flat=True))


def untracked_in(run: Run) -> str:
    """Returns what rlweb cannot record of a config that the user's code built, if anything."""
    built = run.parsed_spec.built
    if built is None:
        return ""
    if built.is_old_stack:
        return (
            "This Algorithm is on RLlib's old API stack. Its metrics are charted, but rlweb can "
            "record neither its episodes nor its checkpoints, so it cannot be resumed or played."
        )
    runner = built.code.get("env_runners.env_runner_cls")
    if runner and run.iteration and not run.episode_count:
        return (
            f"Its env runner, {runner}, has given no episodes. rlweb records those that end in "
            "RLlib's SingleAgentEnvRunner or MultiAgentEnvRunner, or in a subclass of one."
        )
    return ""


@dataclass(frozen=True)
class PlacedBundle:
    """A bundle as planned, beside where its actor says that it is."""

    index: int
    bundle: Bundle
    planned_node: str
    actor: dict[str, Any] | None

    @property
    def agrees(self) -> bool:
        if self.actor is None:
            return False
        return (self.actor["bundle"], self.actor["node"]) == (self.index, self.planned_node)


def placement_of(job: Job) -> list[PlacedBundle]:
    actors = {actor["role"]: actor for actor in job.actors}
    nodes = job.nodes or [""] * len(job.bundles)
    return [
        PlacedBundle(index, bundle, node, actors.get(bundle.role))
        for index, (bundle, node) in enumerate(zip(job.demand.bundles, nodes, strict=False))
    ]


@dataclass(frozen=True)
class Progress:
    percent: float
    seconds_left: float | None
    may_end_sooner: bool


def progress_of(run: Run) -> Progress | None:
    """Returns the progress toward the nearest budget, with the time left at the mean speed."""
    stop = run.spec.get("stop", {})
    shares = [
        getattr(run, CONDITIONS[name].metric) / stop[name] for name in BUDGETS if name in stop
    ]
    if not shares:
        return None
    share = min(max(shares), 1.0)
    left = run.wall_time * (1 - share) / share if share else None
    return Progress(100 * share, left, len(stop) > len(shares))


def restorable_runs() -> QuerySet[Run]:
    """Returns the deleted runs that are still kept."""
    return Run.with_deleted.filter(is_deleted=True, kept_until__isnull=False)
