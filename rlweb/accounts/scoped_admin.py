"""What each part of the admin panel builds on: who may use it, and the record of changes."""

from typing import Any, TypeVar

from django.contrib import admin
from django.contrib.admin.views.main import ERROR_FLAG
from django.core.exceptions import BadRequest
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest, HttpResponse

from rlweb.accounts import audit
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project
from rlweb.accounts.selectors import changeable_by

M = TypeVar("M", bound=Model)
_SECRET_FIELDS = ("password1", "password2", "secret", "url")


class Recorded(admin.ModelAdmin[M]):
    """Notes each addition, change and deletion under Actions."""

    def save_model(self, request: HttpRequest, obj: M, form: Any, change: bool) -> None:
        obj.save()
        self.note_change(request, obj, form, change)

    def note_change(self, request: HttpRequest, obj: M, form: Any, change: bool) -> None:
        values = [_value_in(form, name) for name in form.changed_data if name in form.cleaned_data]
        if values:
            what = f"the {self.opts.verbose_name} {obj}: {'; '.join(values)}"
            audit.note(user_of(request), "changed" if change else "added", what, _project_of(obj))

    def delete_model(self, request: HttpRequest, obj: M) -> None:
        what = f"the {self.opts.verbose_name} {obj}"
        audit.note(user_of(request), "deleted", what, _project_of(obj))
        obj.delete()

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[M]) -> None:
        for row in queryset.order_by("-pk"):
            self.delete_model(request, row)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Refuses a mistyped filter. Django would redirect to this flag, and list everything."""
        if ERROR_FLAG in request.GET:
            raise BadRequest("This list has no such filter, or the filter has no such value.")
        return super().changelist_view(request, extra_context)


def _project_of(obj: Model) -> Project | None:
    return obj if isinstance(obj, Project) else getattr(obj, "project", None)


def _value_in(form: Any, name: str) -> str:
    """Returns a field's label with its new value, unless that is a secret."""
    field = form.fields[name]
    value = form.cleaned_data[name]
    label = field.label or name
    if name in _SECRET_FIELDS:
        return str(label)
    if isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, QuerySet):
        value = ", ".join(map(str, value))
    elif isinstance(value, str):
        value = dict(getattr(field, "choices", ())).get(value, value)
    return f"{label} {'none' if value in (None, '') else value}"


class ForAdministrators(Recorded[M]):
    """An admin page for superusers only, since its rows would give access to any project."""

    def has_view_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return request.user.is_superuser

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.is_superuser

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return request.user.is_superuser

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return request.user.is_superuser and obj != request.user


class InProjects(Recorded[M]):
    """An admin page for rows that are made elsewhere.

    Staff who are not superusers see only their own projects' rows.
    """

    def within(self, projects: QuerySet[Project]) -> Q:
        return Q(project__in=projects)

    def get_queryset(self, request: HttpRequest) -> QuerySet[M]:
        rows = super().get_queryset(request)
        user = user_of(request)
        own = Project.objects.filter(pk__in=[project.pk for project in changeable_by(user)])
        return rows if user.is_superuser else rows.filter(self.within(own))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
