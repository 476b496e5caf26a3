"""Each project's limit on the CPUs and GPUs that its jobs hold at once."""

from collections.abc import Iterable, Mapping

from django.db.models import Q

from rlweb.accounts.models import Project
from rlweb.cluster.placement import total
from rlweb.runs.models import Job, jobs_on_ray
from rlweb.web.errors import InvalidInput
from trainer.report.job_kinds import ProjectOptions
from trainer.spec.building.bundles import Demand


def project_of(job: Job) -> Project | None:
    if job.run:
        return job.run.project
    return Project.objects.filter(pk=ProjectOptions(**job.options).project).first()


def needs_of(demand: Demand, kind: str = Job.Kind.TRAIN) -> dict[str, float]:
    """Returns what a job counts for. A small job reserves no CPU, and uses one."""
    needs = total(bundle.resources for bundle in demand.everything)
    return needs if kind in (Job.Kind.TRAIN, Job.Kind.SCRIPT) else needs | {"CPU": 1.0}


def needs_of_all(jobs: Iterable[Job]) -> dict[str, float]:
    return total(needs_of(job.demand, job.kind) for job in jobs)


def reasons_over_limit(
    project: Project, needs: Mapping[str, float], held: Mapping[str, float] | None = None
) -> list[str]:
    """Returns why the needs do not fit within the limit, beside what is `held`."""
    reasons = []
    for name, most in project.limits.items():
        needed = needs.get(name, 0)
        in_use = (held or {}).get(name, 0)
        if needed and needed + in_use > most + 1e-9:
            limit = f"{most} {name}" if most == 1 else f"{most} {name}s"
            beside = f" beside the {in_use:g} in use" if in_use else ""
            reasons.append(f"Its project is limited to {limit}, and it needs {needed:g}{beside}")
    return reasons


def require_within(project: Project, demand: Demand, kind: str) -> None:
    """Raises InvalidInput for a job that is more than its project may ever hold."""
    if reasons := reasons_over_limit(project, needs_of(demand, kind)):
        raise InvalidInput({"bundles": refusals_for(reasons)})


def refusals_for(reasons: Iterable[str]) -> list[str]:
    """Returns the error messages for a job that can never fit, one for each reason."""
    return [f"This can never fit. {reason}." for reason in reasons]


def held_by(project: Project) -> dict[str, float]:
    """Returns what the project's jobs hold, or nothing if it has no limit to hold that against."""
    if not project.limits:
        return {}
    jobs = jobs_on_ray().filter(Q(run__project=project) | Q(run=None))
    return needs_of_all(
        job
        for job in jobs.only("kind", "run", "options", "bundles", "strategy", "outside")
        if job.run_id or ProjectOptions(**job.options).project == project.pk
    )
