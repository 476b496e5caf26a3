"""The cluster's page: its nodes, who holds what, and the queue."""

from collections import defaultdict

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from rlweb.accounts.authentication import user_of
from rlweb.cluster import selectors as cluster
from rlweb.cluster.drawing import draw
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import total
from rlweb.runs.selectors import planning
from rlweb.runs.selectors.runs import run_or_404
from rlweb.scheduler.selectors import checkpoint_jobs_and_checks, queue_for


@require_GET
def run_jobs(request: HttpRequest, pk: int) -> HttpResponse:
    """Renders the part of a run's page that lists the jobs which use its checkpoints."""
    run = run_or_404(request, pk)
    jobs = checkpoint_jobs_and_checks(user_of(request), run)
    return render(request, "scheduler/jobs.html", {"run": run, "other_jobs": jobs})


@require_GET
def cluster_page(request: HttpRequest) -> HttpResponse:
    holdings = planning.holdings()
    by_holder = defaultdict(list)
    for holding in holdings:
        by_holder[holding.holder].append(holding)
    foreign = cluster.others()
    context = {
        "is_fresh": cluster.heartbeat(Heartbeat.Component.RAY).is_fresh,
        "drawings": draw(cluster.nodes(), holdings),
        "holders": [
            {
                "first": held[0],
                "is_foreign": held[0] in foreign,
                "resources": total(holding.resources for holding in held),
                "parts": list(
                    dict.fromkeys(holding.part.rstrip("0123456789 ") for holding in held)
                ),
                "nodes": len({holding.node for holding in held}),
            }
            for held in by_holder.values()
        ],
        "other_jobs": checkpoint_jobs_and_checks(user_of(request)),
        "queue": queue_for(user_of(request)),
    }
    return render(request, "scheduler/cluster.html", context)
