from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from rlweb.stack import health


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    parts = health.stored_health()
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)


@require_safe
def health_page(request: HttpRequest) -> HttpResponse:
    return render(request, "stack/health.html", {"findings": health.findings()})
