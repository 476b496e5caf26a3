"""A run's replays, two side by side."""

import zlib
from http import HTTPStatus

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from rlweb.accounts import access
from rlweb.accounts.authentication import user_of
from rlweb.policies import selectors, services
from rlweb.policies.models import Replay
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import checkpoints_of_run
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.errors import INPUT_ERRORS, Conflict, conflicts_as_messages
from rlweb.web.parameters import takes
from rlweb.web.queries import whole_number

LISTED = 50


@takes("a", "b", "recording", "cursor")
@require_GET
def replays(request: HttpRequest, pk: int) -> HttpResponse:
    run = run_or_404(request, pk)
    jobs = selectors.uses_of(user_of(request)).filter(run=run, kind=Job.Kind.REPLAY)
    found = Replay.objects.filter(job__in=jobs).select_related("job").defer("job__spec")
    every = list(found.order_by("job__start_iteration", "seed", "pk"))
    listed, kept = list(jobs.prefetch_related("replays")[:LISTED]), checkpoints_of_run(run)[:200]
    seen = [(job.pk, job.state, job.reason) for job in listed], [row.pk for row in (*every, *kept)]
    cursor = str(zlib.crc32(repr((seen, run.is_live)).encode()))
    if request.GET.get("cursor") == cursor:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    by_id = {each.pk: each for each in every}
    asked = whole_number(request, "recording")
    fresh = next((each for each in every if each.job_id == asked), None)
    right = by_id.get(whole_number(request, "b") or 0) or fresh
    right = right or max(
        every, key=lambda r: (r.job.start_iteration, r.job_id, -r.seed), default=None
    )
    others = [each for each in every if each != right]
    left = by_id.get(whole_number(request, "a") or 0)
    if left is None and right and others:
        left = next((each for each in others if each.seed == right.seed), others[0])
    context = {
        "run": run,
        "modules": run.modules,
        "every": every,
        "sides": [(side, each) for side, each in (("a", left), ("b", right)) if each],
        "is_as_asked": right is not None and right == fresh,
        "unplayable": services.why_unplayable(run.parsed_spec),
        "jobs": listed,
        "checkpoints": kept,
        "cursor": cursor,
        "is_live": run.is_live or any(job.is_live for job in listed),
    }
    return render(request, "policies/replays.html", context)


@require_POST
def record(request: HttpRequest, pk: int) -> HttpResponse:
    """One episode from the seed 0. A checkpoint's own page has the other choices."""
    run, chosen = run_or_404(request, pk), request.POST.get("checkpoint")
    try:
        checkpoint = next((c for c in checkpoints_of_run(run) if str(c.pk) == chosen), None)
        if checkpoint is None:
            raise Conflict("That checkpoint is no longer kept. Choose another.")
        job = services.play(user_of(request), checkpoint, Job.Kind.REPLAY, episodes=1, seed=0)
    except (Conflict, *INPUT_ERRORS) as error:
        messages.error(request, str(error))
        return redirect("run-replays", run.pk)
    return to_recording(job)


def to_recording(job: Job) -> HttpResponse:
    """Redirects to the run's replays, where this recording plays as soon as it arrives."""
    return redirect(reverse("run-replays", args=[job.run_id], query={"recording": job.pk}))


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    job = access.permitted_or_404(
        request, selectors.uses_of(user_of(request)), pk=pk, kind=Job.Kind.REPLAY
    )
    with conflicts_as_messages(request):
        services.delete_recording(job, user_of(request))
    return redirect("run-replays", job.run_id)
