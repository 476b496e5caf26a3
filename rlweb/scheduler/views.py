from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from rlweb.accounts.authentication import user_of
from rlweb.runs.selectors.runs import run_or_404
from rlweb.scheduler.selectors import checkpoint_jobs_and_checks


@require_GET
def run_jobs(request: HttpRequest, pk: int) -> HttpResponse:
    """Renders the part of a run's page that lists the jobs which use its checkpoints."""
    run = run_or_404(request, pk)
    jobs = checkpoint_jobs_and_checks(user_of(request), run)
    return render(request, "scheduler/jobs.html", {"run": run, "other_jobs": jobs})
