from http import HTTPStatus
from pathlib import Path
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRefresh
from rest_framework.exceptions import ValidationError

from rlweb.accounts import access
from rlweb.accounts.authentication import user_of
from rlweb.policies import module_choices, selectors, services
from rlweb.policies.api.datasets import DataSetJobOptions
from rlweb.policies.api.evaluations import EvaluationOptions
from rlweb.policies.distributions import distribution_of
from rlweb.policies.snippet import snippet_of
from rlweb.policies.views.replays import record_as_typed, typed_options
from rlweb.runs.models import Checkpoint, Job
from rlweb.runs.selectors import scores
from rlweb.runs.selectors.checkpoints import checkpoint_or_404
from rlweb.runs.selectors.endpoints import address_of
from rlweb.runs.selectors.snippets import connection_to
from rlweb.runs.services.actions import stop_job
from rlweb.web.errors import Conflict, InvalidInput
from trainer.external import client
from trainer.report.events import MAX_DATA_SET_BYTES

SHOWN = 30


def _uses(request: HttpRequest, checkpoint: Checkpoint) -> dict[str, Any]:
    jobs = list(selectors.uses_of(user_of(request)).filter(start_checkpoint=checkpoint)[:SHOWN])
    uses = [
        {
            "job": job,
            "distribution": distribution_of(job),
            "snippet": snippet_of(job.model) if hasattr(job, "model") else "",
            "connection": access.may_change(request, checkpoint) and connection_to(job),
        }
        for job in jobs
    ]
    return {
        "checkpoint": checkpoint,
        "in_training": scores.headline_at(checkpoint),
        "modules": checkpoint.job.modules,
        "opponents": selectors.opponents_of(checkpoint),
        "uses": uses,
        "is_live": any(job.is_live and not address_of(job) for job in jobs),
    }


@require_http_methods(["GET", "POST"])
def checkpoint_page(request: HttpRequest, pk: int) -> HttpResponse:
    checkpoint = checkpoint_or_404(request, pk)
    post = request.POST
    errors: Any = {}
    try:
        if "export" in post:
            services.export(user_of(request), checkpoint, post.get("module", ""))
        elif "serve" in post:
            services.serve(user_of(request), checkpoint, post.get("module", ""))
        elif "dataset" in post:
            options = typed_options(DataSetJobOptions, post, prefix="dataset-")
            services.record_data_set(user_of(request), checkpoint, **options)
        elif "record" in post:
            return record_as_typed(request, checkpoint)
        elif request.method == "POST":
            if module_choices.chosen_in(post):
                raise InvalidInput({"modules": ["They can be chosen only for a replay."]})
            options = typed_options(EvaluationOptions, post)
            services.play(user_of(request), checkpoint, Job.Kind.EVALUATE, **options)
    except ValidationError as error:
        errors = error.detail
    except InvalidInput as error:
        errors = error.errors
    except Conflict as error:
        errors = {"checkpoint": [str(error)]}
    if request.method == "POST" and not errors:
        return redirect(checkpoint)
    context = {
        "errors": errors,
        "module_fields": module_choices.fields_for(checkpoint, module_choices.chosen_in(post)),
        "unexportable": selectors.why_unexportable(checkpoint),
        "unservable": selectors.why_unservable(checkpoint),
        "dataset": {name: post.get(f"dataset-{name}") for name in DataSetJobOptions().fields},
        "dataset_limit_mb": MAX_DATA_SET_BYTES // 10**6,
    }
    status = HTTPStatus.BAD_REQUEST if errors else HTTPStatus.OK
    return render(
        request, "policies/checkpoint.html", context | _uses(request, checkpoint), status=status
    )


@require_GET
def uses(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "policies/uses.html", _uses(request, checkpoint_or_404(request, pk)))


@require_GET
def clients(request: HttpRequest, pk: int) -> HttpResponse:
    """Renders a policy server's counts of clients.

    They are polled apart from the rest of its card, so that an open snippet stays open.
    """
    job = access.permitted_or_404(request, selectors.uses_of(user_of(request)), pk=pk)
    if not address_of(job):
        return HttpResponseClientRefresh()
    return render(request, "runs/clients.html", {"job": job})


@login_not_required
@require_GET
def policy_client(request: HttpRequest) -> FileResponse:
    """Sends the client's source to anyone: it is no secret, and a simulator has no sign-in."""
    source = Path(client.__file__).open("rb")  # noqa: SIM115
    return FileResponse(source, as_attachment=True, filename="policy_client.py")


@require_POST
def stop(request: HttpRequest, pk: int) -> HttpResponse:
    job: Job = access.permitted_or_404(request, selectors.uses_of(user_of(request)), pk=pk)
    stop_job(job, user_of(request))
    if job.kind == Job.Kind.REPLAY:
        return redirect("run-replays", job.run_id)
    return redirect("checkpoint", job.start_checkpoint_id)
