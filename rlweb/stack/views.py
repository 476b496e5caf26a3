from dataclasses import asdict

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import project_for
from rlweb.accounts.authentication import user_of
from rlweb.cluster import survey
from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.stack import health


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    parts = health.stored_health()
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)


@require_safe
def health_page(request: HttpRequest) -> HttpResponse:
    return render(request, "stack/health.html", {"findings": health.findings()})


def _surveyed(key: str) -> survey.Survey:
    """A new one, if there is no key."""
    ray = RayClient.configured()
    try:
        return survey.look_up(ray, key) if key else survey.start(ray)
    except RayUnavailable as error:
        return survey.Survey(key, has_ended=True, error=str(error))


@require_http_methods(["GET", "POST"])
def probe_page(request: HttpRequest, key: str = "") -> HttpResponse:
    if not key and request.method == "GET":
        return redirect("health")
    if request.method == "POST":
        project_for(user_of(request))  # It starts a job, which a viewer may not.
    found = _surveyed(key)
    if not key and not found.error:
        return redirect("probe", found.id)
    return render(request, "stack/probe.html", {"survey": found, "url": settings.WIRING.url})


class ProbeList(APIView):
    @extend_schema(request=None, responses={201: OpenApiTypes.OBJECT})
    def post(self, request: Request) -> Response:
        """Ask each node for its Python, Ray and torch versions, and whether it reaches rlweb."""
        project_for(user_of(request))
        return Response(asdict(_surveyed("")), status.HTTP_201_CREATED)


class ProbeDetail(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, key: str) -> Response:
        """What the nodes have answered, once `has_ended` is true."""
        return Response(asdict(_surveyed(key)))
