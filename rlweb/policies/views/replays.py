"""A run's replays, two side by side."""

import zlib
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST
from rest_framework.exceptions import ValidationError

from rlweb.accounts import access
from rlweb.accounts.authentication import user_of
from rlweb.policies import module_choices, selectors, services
from rlweb.policies.api.evaluations import ReplayOptions
from rlweb.policies.models import Replay
from rlweb.runs.models import Checkpoint, Job, Run
from rlweb.runs.selectors.checkpoints import checkpoints_of_run
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.errors import Conflict, InvalidInput, conflicts_as_messages
from rlweb.web.parameters import takes
from rlweb.web.queries import whole_number
from rlweb.web.rest import Options

LISTED = 50


@takes("a", "b", "recording", "cursor")
@require_GET
def replays(request: HttpRequest, pk: int) -> HttpResponse:
    return _page(request, run_or_404(request, pk), {})


def _page(request: HttpRequest, run: Run, errors: Any) -> HttpResponse:
    jobs = selectors.uses_of(user_of(request)).filter(run=run, kind=Job.Kind.REPLAY)
    found = Replay.objects.filter(job__in=jobs).select_related("job").defer("job__spec")
    every = list(found.order_by("job__start_iteration", "seed", "pk"))
    listed = list(jobs.prefetch_related("replays")[:LISTED])
    kept = checkpoints_of_run(run)[:200]
    seen = [(job.pk, job.state, job.reason) for job in listed], [row.pk for row in (*every, *kept)]
    cursor = str(zlib.crc32(repr((seen, run.is_live)).encode()))
    if request.GET.get("cursor") == cursor:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    recording = whole_number(request, "recording")
    just_recorded = next((replay for replay in every if replay.job_id == recording), None)
    by_id = {replay.pk: replay for replay in every}
    right = by_id.get(whole_number(request, "b") or 0) or just_recorded or _latest(every)
    left = by_id.get(whole_number(request, "a") or 0) or _to_compare_with(right, every)
    context = {
        "run": run,
        "modules": run.modules,
        "every": every,
        "sides": [(side, replay) for side, replay in (("a", left), ("b", right)) if replay],
        "is_as_asked": right is not None and right == just_recorded,
        "unplayable": selectors.why_unplayable(run.parsed_spec),
        "jobs": listed,
        "checkpoints": kept,
        "module_fields": module_choices.fields_for(kept[0], module_choices.chosen_in(request.POST))
        if kept
        else [],
        "errors": errors,
        "cursor": cursor,
        "is_live": run.is_live or any(job.is_live for job in listed),
    }
    status = HTTPStatus.BAD_REQUEST if errors else HTTPStatus.OK
    return render(request, "policies/replays.html", context, status=status)


def _latest(replays: list[Replay]) -> Replay | None:
    """Returns the first episode of the newest recording of the latest checkpoint."""
    return max(
        replays,
        key=lambda replay: (replay.job.start_iteration, replay.job_id, -replay.seed),
        default=None,
    )


def _to_compare_with(shown: Replay | None, replays: list[Replay]) -> Replay | None:
    """Returns the earliest other replay, with the same seed if there is one."""
    others = [replay for replay in replays if replay != shown]
    if shown is None or not others:
        return None
    return next((replay for replay in others if replay.seed == shown.seed), others[0])


@require_POST
def record(request: HttpRequest, pk: int) -> HttpResponse:
    """Records an episode, or else shows the form again as it was typed."""
    run = run_or_404(request, pk)
    saved = {str(checkpoint.pk): checkpoint for checkpoint in checkpoints_of_run(run)}
    try:
        checkpoint = saved.get(request.POST.get("checkpoint", ""))
        if checkpoint is None:
            raise Conflict("That checkpoint is no longer kept. Choose another.")
        return record_as_typed(request, checkpoint)
    except Conflict as error:
        messages.error(request, str(error))
        return redirect("run-replays", run.pk)
    except ValidationError as error:
        return _page(request, run, error.detail)
    except InvalidInput as error:
        return _page(request, run, error.errors)


def typed_options(form: type[Options], post: QueryDict, prefix: str = "") -> dict[str, Any]:
    """Returns a form's options. An empty field has its default."""
    typed = {name: post.get(prefix + name, "").strip() for name in form().get_fields()}
    return form.given({name: text for name, text in typed.items() if text})


def record_as_typed(request: HttpRequest, checkpoint: Checkpoint) -> HttpResponse:
    """Queues a recording, and redirects to the run's replays, where it plays once it arrives."""
    options = typed_options(ReplayOptions, request.POST)
    options["modules"] = module_choices.chosen_in(request.POST)
    job = services.record_replays(user_of(request), checkpoint, **options)
    return redirect(reverse("run-replays", args=[job.run_id], query={"recording": job.pk}))


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    job = access.permitted_or_404(
        request, selectors.uses_of(user_of(request)), pk=pk, kind=Job.Kind.REPLAY
    )
    with conflicts_as_messages(request):
        services.delete_recording(job, user_of(request))
    return redirect("run-replays", job.run_id)
