"""Saving, pinning, trusting and deleting checkpoints."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from rlweb.accounts.authentication import user_of
from rlweb.runs.selectors.checkpoints import checkpoint_or_404
from rlweb.runs.selectors.runs import run_or_404
from rlweb.runs.services import checkpoints
from rlweb.runs.services.trust import mark_trusted
from rlweb.web.errors import conflicts_as_messages


@require_POST
def save(request: HttpRequest, pk: int) -> HttpResponse:
    run = run_or_404(request, pk)
    with conflicts_as_messages(request):
        checkpoints.request_save(run)
    return redirect("run-checkpoints", run.pk)


@require_POST
def pin(request: HttpRequest, pk: int) -> HttpResponse:
    checkpoint = checkpoint_or_404(request, pk)
    with conflicts_as_messages(request):
        checkpoints.pin(checkpoint, is_pinned="unpin" not in request.POST)
    return redirect(checkpoint)


@require_POST
def trust(request: HttpRequest, pk: int) -> HttpResponse:
    checkpoint = checkpoint_or_404(request, pk)
    with conflicts_as_messages(request):
        mark_trusted(user_of(request), checkpoint)
    return redirect(checkpoint)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    checkpoint = checkpoint_or_404(request, pk)
    with conflicts_as_messages(request):
        checkpoints.delete(checkpoint, user_of(request))
        messages.success(request, f"Deleted the checkpoint of {checkpoint}.")
        return redirect("run-checkpoints", checkpoint.run.pk)
    return redirect(checkpoint)
