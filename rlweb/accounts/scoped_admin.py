from typing import TypeVar

from django.contrib import admin
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest

from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project
from rlweb.accounts.selectors import changeable_by

M = TypeVar("M", bound=Model)


class ForAdministrators(admin.ModelAdmin[M]):
    """Whoever could use these rows could reach into any project, so no permission will do."""

    def has_view_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return request.user.is_superuser

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.is_superuser

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return request.user.is_superuser

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return request.user.is_superuser and obj != request.user


class InProjects(admin.ModelAdmin[M]):
    """Of what is made elsewhere. Staff who are no administrators get their own projects' rows."""

    def within(self, projects: QuerySet[Project]) -> Q:
        return Q(project__in=projects)

    def get_queryset(self, request: HttpRequest) -> QuerySet[M]:
        rows, user = super().get_queryset(request), user_of(request)
        own = Project.objects.filter(pk__in=[each.pk for each in changeable_by(user)])
        return rows if user.is_superuser else rows.filter(self.within(own))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[M]) -> None:
        for each in queryset.order_by("-pk"):
            self.delete_model(request, each)
