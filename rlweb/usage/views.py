"""A run's usage, and the cluster's page: its nodes, who holds and uses what, and the queue."""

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
from rlweb.usage.selectors import usage_of, use_by_run
from rlweb.usage.shares import ACTIVITIES, Shares, Split


@require_GET
def run_usage(request: HttpRequest, pk: int) -> HttpResponse:
    """Renders what `usage/section.html` loads."""
    run = run_or_404(request, pk)
    usage = usage_of(run)
    context = {
        "run": run,
        "usage": usage,
        "bars": _bars(usage.split) if usage.split else [],
        "has_gpus": any(a.gpus is not None or "GPU" in a.reserved for a in usage.actors),
        "reserves_memory": any("memory" in actor.reserved for actor in usage.actors),
    }
    return render(request, "usage/run.html", context)


def _bars(split: Split) -> list[tuple[str, list[tuple[str, str, float]]]]:
    def parts(shares: Shares) -> list[tuple[str, str, float]]:
        is_divided = shares["stepping"] or shares["inference"]
        labels = ACTIVITIES if is_divided else ACTIVITIES | {"other_sampling": "Sampling"}
        return [(name, labels[name], share) for name, share in shares.items() if share > 1e-4]

    if split.runners and split.learners:
        return [("Env runners", parts(split.runners)), ("Learners", parts(split.learners))]
    return [("", parts(split.shares))]


@require_GET
def cluster_page(request: HttpRequest) -> HttpResponse:
    holdings = planning.holdings()
    by_holder = defaultdict(list)
    for holding in holdings:
        by_holder[holding.holder].append(holding)
    foreign = cluster.others()
    by_run = use_by_run(holding.run for holding in holdings)
    context = {
        "is_fresh": cluster.heartbeat(Heartbeat.Component.RAY).is_fresh,
        "drawings": draw(cluster.nodes(), holdings),
        "use_by_node": cluster.use_by_node(),
        "has_gpus": any(use.gpus is not None for use in by_run.values()),
        "holders": [
            {
                "first": held[0],
                "is_foreign": held[0] in foreign,
                "resources": total(holding.resources for holding in held),
                "use": by_run.get(held[0].run or 0),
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
    return render(request, "usage/cluster.html", context)
