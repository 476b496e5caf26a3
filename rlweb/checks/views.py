from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import trigger_client_event

from rlweb.accounts.access import permitted_or_404
from rlweb.accounts.authentication import user_of
from rlweb.checks import selectors
from rlweb.checks.models import Check
from rlweb.runs.models import Job
from rlweb.runs.services.actions import stop_job


def context_of(check: Check | None) -> dict[str, Any]:
    if check is None:
        return {}
    context = {
        "check": check,
        "job": check.job,
        "groups": selectors.agent_groups(check),
        "log": "" if check.is_live else selectors.log_of(check),
    }
    if check.job.kind == Job.Kind.PROBE:
        context["probe_rows"] = selectors.probe_rows(check)
        context["summary"] = selectors.summary_of(check)
        context["tone"] = {"passed": "success", "failed": "error"}.get(check.outcome, "warning")
    return context


@require_GET
def panel(request: HttpRequest, pk: int) -> HttpResponse:
    """Renders a check's panel, which the editor polls.

    When the check ends, the editor plans again, since it now knows the agents.
    """
    check = permitted_or_404(request, selectors.checks_of(user_of(request)), pk=pk)
    response = render(request, "checks/panel.html", context_of(check))
    return response if check.is_live else trigger_client_event(response, "checked", after="swap")


@require_POST
def stop(request: HttpRequest, pk: int) -> HttpResponse:
    check = permitted_or_404(request, selectors.checks_of(user_of(request)), pk=pk)
    stop_job(check.job, user_of(request))
    return render(request, "checks/panel.html", context_of(check))
