"""The cluster's page and route: its nodes, who holds what, and the queue."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.cluster import selectors as cluster
from rlweb.cluster.drawing import draw
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import total
from rlweb.runs import planning
from rlweb.runs.models import LIVE, QUEUE_ORDER, Job, Run, State
from rlweb.runs.selectors import run_or_404, runs_of


def _queue(user: User) -> list[dict[str, Any]]:
    jobs = Job.objects.filter(state=State.QUEUED, run__in=runs_of(user)).select_related("run")
    return [
        {
            "run": job.run_id,
            "name": str(job.run),
            "kind": job.kind,
            "needs": total(each.resources for each in job.demand.everything),
            "reason": job.reason,
        }
        for job in jobs.order_by(*QUEUE_ORDER)
    ]


def _checkpoint_jobs_and_checks(user: User, run: Run | None = None) -> list[dict[str, Any]]:
    """Returns the live jobs that do not train. Most reserve nothing, and so have no holding.

    A job in a project that the user cannot see is there with no run, checkpoint or module.
    """
    jobs = Job.objects.filter(state__in=LIVE).exclude(kind=Job.Kind.TRAIN)
    jobs = jobs.filter(run=run) if run else jobs
    visible = dict(runs_of(user).filter(jobs__in=jobs).values_list("pk", "name"))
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
        rows.append(
            {"kind": job.kind, "state": job.state, "resources": resources}
            | (subject if job.run_id in visible else dict.fromkeys(subject))
        )
    return rows


@require_GET
def run_jobs(request: HttpRequest, pk: int) -> HttpResponse:
    """The part of a run's page that lists what is being done with its checkpoints."""
    run = run_or_404(request, pk)
    jobs = _checkpoint_jobs_and_checks(user_of(request), run)
    return render(request, "runs/jobs.html", {"run": run, "other_jobs": jobs})


@require_GET
def cluster_page(request: HttpRequest) -> HttpResponse:
    holdings, by_holder = planning.holdings(), defaultdict(list)
    for each in holdings:
        by_holder[each.holder].append(each)
    foreign = cluster.others()
    context = {
        "is_fresh": cluster.heartbeat(Heartbeat.Part.RAY).is_fresh,
        "drawings": draw(cluster.nodes(), holdings),
        "holders": [
            {
                "first": held[0],
                "is_foreign": held[0] in foreign,
                "resources": total(each.resources for each in held),
                "parts": list(dict.fromkeys(each.part.rstrip("0123456789 ") for each in held)),
                "nodes": len({each.node for each in held}),
            }
            for held in by_holder.values()
        ],
        "other_jobs": _checkpoint_jobs_and_checks(user_of(request)),
        "queue": _queue(user_of(request)),
    }
    return render(request, "runs/cluster.html", context)


class ClusterView(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The nodes, what is held on them (`run` is null for others' work), and the queue.

        `jobs` has the live servers, evaluations, recordings, exports and checks.
        """
        return Response(
            {
                "nodes": [asdict(node) for node in cluster.nodes()],
                "holdings": [asdict(each) for each in planning.holdings()],
                "jobs": _checkpoint_jobs_and_checks(user_of(request)),
                "queue": _queue(user_of(request)),
            }
        )
