from typing import Any

from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.cluster.placement import total
from rlweb.runs.models import LIVE, QUEUE_ORDER, Job, Run, State
from rlweb.runs.selectors.runs import runs_of


def queue_for(user: User) -> list[dict[str, Any]]:
    jobs = Job.objects.filter(state=State.QUEUED, run__in=runs_of(user)).select_related("run")
    return [
        {
            "run": job.run_id,
            "name": str(job.run),
            "kind": job.kind,
            "needs": total(bundle.resources for bundle in job.demand.everything),
            "reason": job.reason,
        }
        for job in jobs.order_by(*QUEUE_ORDER)
    ]


def checkpoint_jobs_and_checks(user: User, run: Run | None = None) -> list[dict[str, Any]]:
    """Returns the live jobs that do not train. Most reserve nothing, and so have no holding.

    A job in a project that the user cannot see is there with no run, script or checkpoint.
    """
    jobs = Job.objects.filter(state__in=LIVE).exclude(kind=Job.Kind.TRAIN)
    jobs = jobs.filter(run=run) if run else jobs
    visible = dict(runs_of(user).filter(jobs__in=jobs).values_list("pk", "name"))
    own_scripts = jobs.filter(script__project__in=projects_of(user))
    scripts = {pk: named for pk, *named in own_scripts.values_list("pk", "script", "script__name")}
    rows = []
    for job in jobs.defer("spec").order_by("pk"):
        subject = {
            "id": job.pk,
            "run": job.run_id,
            "name": visible.get(job.run_id or 0),
            "checkpoint": job.start_checkpoint_id,
            "iteration": job.start_iteration,
            "module": job.options.get("module"),
        }
        resources = total(bundle.resources for bundle in job.demand.everything)
        row: dict[str, Any] = {
            "kind": Job.Kind(job.kind),
            "state": job.state,
            "resources": resources,
            "script": None,
        }
        row |= subject if job.run_id in visible else dict.fromkeys(subject)
        if job.pk in scripts:
            row["script"], row["name"] = scripts[job.pk]
        rows.append(row)
    return rows
