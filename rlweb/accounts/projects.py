"""The pages and the route of projects."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_http_methods
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from rlweb.accounts import services
from rlweb.accounts.authentication import user_of
from rlweb.accounts.forms import RoleForm
from rlweb.accounts.models import Role
from rlweb.accounts.selectors import projects_of, roles_of
from rlweb.web.errors import page_status
from rlweb.web.rest import query_of


@require_GET
def project_list(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/projects.html", {"roles": roles_of(user_of(request)).items()})


@require_http_methods(["GET", "POST"])
def project_page(request: HttpRequest, pk: int) -> HttpResponse:
    user = user_of(request)
    project = get_object_or_404(projects_of(user), pk=pk)
    is_owner = roles_of(user)[project] == Role.OWNER
    if request.method == "POST" and not is_owner:
        raise PermissionDenied("Only an owner of the project can give roles in it.")
    form = RoleForm(request.POST or None)
    if form.is_valid():
        services.give_role(user, project, form.cleaned_data["username"], form.cleaned_data["role"])
        return redirect(project if project in projects_of(user) else "projects")
    context = {
        "project": project,
        "memberships": project.memberships.select_related("user").order_by("user__username"),
        "form": form if is_owner else None,
    }
    status = page_status(request, form.errors)
    return render(request, "accounts/project.html", context, status=status)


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
        rows = [{"name": each.name, "role": role, "limits": each.limits} for each, role in roles]
        query = query_of(PageQuery, request)
        end = query["offset"] + query["limit"]
        following = replace_query_param(request.build_absolute_uri(), "offset", end)
        page = rows[query["offset"] : end]
        return Response({"results": page, "next": following if rows[end:] else None})
