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
from rlweb.runs.models import QUEUE_ORDER, Job, State
from rlweb.runs.selectors import runs_of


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


@require_GET
def cluster_page(request: HttpRequest) -> HttpResponse:
    holdings, by_holder = planning.holdings(), defaultdict(list)
    for each in holdings:
        by_holder[each.holder].append(each)
    context = {
        "is_fresh": cluster.heartbeat(Heartbeat.Part.RAY).is_fresh,
        "drawings": draw(cluster.nodes(), holdings),
        "holders": [
            {
                "first": held[0],
                "resources": total(each.resources for each in held),
                "parts": list(dict.fromkeys(each.part.rstrip("0123456789 ") for each in held)),
                "nodes": len({each.node for each in held}),
            }
            for held in by_holder.values()
        ],
        "queue": _queue(user_of(request)),
    }
    return render(request, "runs/cluster.html", context)


class ClusterView(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The nodes, what is held on them (`run` is null for others' work), and the queue."""
        return Response(
            {
                "nodes": [asdict(node) for node in cluster.nodes()],
                "holdings": [asdict(each) for each in planning.holdings()],
                "queue": _queue(user_of(request)),
            }
        )
