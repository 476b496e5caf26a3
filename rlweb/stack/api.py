from dataclasses import asdict

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import project_for
from rlweb.accounts.authentication import user_of
from rlweb.cluster import survey
from rlweb.stack import plans
from rlweb.web.rest import parsed


class CommandPlan(APIView):
    only_reads = True

    @extend_schema(request=OpenApiTypes.OBJECT, responses=OpenApiTypes.OBJECT)
    def post(self, request: Request) -> Response:
        """Plan a spec in no project, for `rlweb plan`. Only an administrator may ask."""
        if not user_of(request).is_superuser:
            raise exceptions.PermissionDenied("Only an administrator plans outside a project.")
        return Response(parsed(plans.Question, request).answer().model_dump())


class ProbeList(APIView):
    @extend_schema(request=None, responses={201: OpenApiTypes.OBJECT})
    def post(self, request: Request) -> Response:
        """Ask each node for its Python, Ray and torch versions, and whether it reaches rlweb."""
        project_for(user_of(request))
        return Response(asdict(survey.find_or_start("")), status.HTTP_201_CREATED)


class ProbeDetail(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, key: str) -> Response:
        """What the nodes have answered, once `has_ended` is true."""
        return Response(asdict(survey.find_or_start(key)))
