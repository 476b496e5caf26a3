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
from rlweb.runs import planning
from rlweb.runs.selectors import run_or_404
from rlweb.scheduler.selectors import checkpoint_jobs_and_checks, queue_for


@require_GET
def run_jobs(request: HttpRequest, pk: int) -> HttpResponse:
    """The part of a run's page that lists what is being done with its checkpoints."""
    run = run_or_404(request, pk)
    jobs = checkpoint_jobs_and_checks(user_of(request), run)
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
        "other_jobs": checkpoint_jobs_and_checks(user_of(request)),
        "queue": queue_for(user_of(request)),
    }
    return render(request, "runs/cluster.html", context)
