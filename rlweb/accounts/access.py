"""What a request may change. What it may see is up to each app's selectors."""

from typing import Any, TypeVar

import django_filters
from django.core.exceptions import PermissionDenied
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from rest_framework import permissions, serializers
from rest_framework.request import Request

from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import changeable_by, projects_of, roles_of
from rlweb.web.errors import InvalidInput
from trainer.spec.problems import suggest

M = TypeVar("M", bound=Model)
AnyRequest = HttpRequest | Request


def is_read_only(request: AnyRequest) -> bool:
    return getattr(getattr(request, "auth", None), "is_read_only", False)


def may_change(request: AnyRequest, subject: Any) -> bool:
    """Returns whether the request may change `subject`, which is anything that has a project."""
    return subject.project_id in changeable_ids(request)


def changeable_ids(request: AnyRequest) -> set[int]:
    """Returns the ids of the projects that the request may change. They are read only once."""
    if "rlweb.changeable" not in request.META:
        changeable = [] if is_read_only(request) else changeable_by(user_of(request))
        request.META["rlweb.changeable"] = {project.pk for project in changeable}
    return request.META["rlweb.changeable"]


def permitted(request: AnyRequest, subject: M) -> M:
    if request.method not in permissions.SAFE_METHODS and not may_change(request, subject):
        raise PermissionDenied(_only_views(user_of(request)))
    return subject


def permitted_or_404(request: AnyRequest, visible: QuerySet[M], **lookup: Any) -> M:
    """Returns the visible row that matches, or raises 404. A viewer who posts gets 403."""
    return permitted(request, get_object_or_404(visible, **lookup))


def _only_views(user: User) -> str:
    return f"{user} may look at this project, and not change it. Its owner can make them a member."


def project_for(user: User, project: Project | None = None) -> Project:
    """Returns the project that a user's new run or sweep goes in. Raises PermissionDenied."""
    changeable = changeable_by(user)
    if project and project not in changeable:
        raise PermissionDenied(_only_views(user))
    if not changeable:
        raise PermissionDenied(f"{user} is a member of no project. An owner of one can add them.")
    return project or changeable[0]


def project_named(user: User, name: str) -> Project | None:
    """Returns the user's project of this name, or None for no name. Raises InvalidInput."""
    if not name.strip():
        return None
    known = {project.name: project for project in projects_of(user)}
    if name.strip() not in known:
        fault = f"{user} is in no project {name[:100]}.{suggest(name, list(known))}"
        raise InvalidInput({"project": [fault]})
    return known[name.strip()]


def project_in(request: AnyRequest) -> Project | None:
    """Returns the project that a query or a form names. A form offers only the user's own."""
    if isinstance(request, Request):
        return project_named(user_of(request), request.query_params.get("project", ""))
    try:
        name = request.POST.get("project") or request.GET.get("project", "")
        return project_named(user_of(request), name)
    except InvalidInput as error:
        raise PermissionDenied(error.errors["project"][0]) from None


def project_to_plan_in(user: User, project: Project | None) -> Project:
    """Returns the project to plan a draft in, which may be one that the user only views."""
    if chosen := project or next(iter([*changeable_by(user), *roles_of(user)]), None):
        return chosen
    return project_for(user)


class ProjectQuery(serializers.Serializer[Any]):
    project = serializers.CharField(
        required=False,
        allow_blank=True,
        help_text="Its name. By default, the first of which you are a member.",
    )


class ProjectFilter(django_filters.FilterSet):
    project = django_filters.CharFilter("project__name", label="By default, all of yours")


class Allowed(permissions.IsAuthenticated):
    """Refuses writes to a read-only token.

    A view whose POST stores nothing says so with `only_reads`.
    """

    message = "This token is read-only."

    def has_permission(self, request: Request, view: Any) -> bool:
        reads = request.method in permissions.SAFE_METHODS or hasattr(view, "only_reads")
        return super().has_permission(request, view) and (reads or not is_read_only(request))

    def has_object_permission(self, request: Request, view: Any, obj: Any) -> bool:
        return bool(permitted(request, obj))
