from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.accounts.selectors import roles_of
from rlweb.web.rest import query_of


class ProjectSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    role = serializers.CharField(help_text="Yours: viewer, member or owner.")
    limits = serializers.DictField(child=serializers.IntegerField())


class ProjectPage(serializers.Serializer[Any]):
    results = ProjectSerializer(many=True)
    next = serializers.URLField(allow_null=True)


class PageQuery(serializers.Serializer[Any]):
    limit = serializers.IntegerField(min_value=1, default=1000)
    offset = serializers.IntegerField(min_value=0, default=0)


class ProjectList(APIView):
    @extend_schema(parameters=[PageQuery], responses=ProjectPage)
    def get(self, request: Request) -> Response:
        """The projects that you may look into."""
        roles = roles_of(user_of(request)).items()
        rows = [
            {"name": project.name, "role": role, "limits": project.limits}
            for project, role in roles
        ]
        query = query_of(PageQuery, request)
        end = query["offset"] + query["limit"]
        following = replace_query_param(request.build_absolute_uri(), "offset", end)
        page = rows[query["offset"] : end]
        return Response({"results": page, "next": following if rows[end:] else None})
