from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from rlweb.accounts.access import project_for
from rlweb.accounts.authentication import user_of
from rlweb.cluster import survey
from rlweb.stack import health


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    parts = health.stored_health()
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)


@require_safe
def health_page(request: HttpRequest) -> HttpResponse:
    return render(request, "stack/health.html", {"findings": health.findings()})


@require_http_methods(["GET", "POST"])
def probe_page(request: HttpRequest, key: str = "") -> HttpResponse:
    if not key and request.method == "GET":
        return redirect("health")
    if request.method == "POST":
        project_for(user_of(request))  # It starts a job, which a viewer may not.
    found = survey.find_or_start(key)
    if not key and not found.error:
        return redirect("probe", found.id)
    return render(request, "stack/probe.html", {"survey": found, "url": settings.WIRING.url})
