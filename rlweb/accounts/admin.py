from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import Group
from django.db.models import PositiveIntegerField, Q, QuerySet
from django.forms import BaseInlineFormSet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from rlweb.accounts import audit, services
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Action, Membership, Project, Token, User
from rlweb.accounts.scoped_admin import ForAdministrators, InProjects, M
from rlweb.web.numbers import IntegerFormField


class LabelledRows(BaseInlineFormSet[Membership, Any, Any]):
    """Names each control for a screen reader. Django names only the table's columns."""

    def add_fields(self, form: Any, index: int | None) -> None:
        super().add_fields(form, index)
        for field in form.fields.values():
            widget = getattr(field.widget, "widget", field.widget)  # A relation's is wrapped.
            if not widget.is_hidden:
                widget.attrs["aria-label"] = field.label


class Roles(admin.TabularInline[Membership, Any]):
    model = Membership
    formset = LabelledRows
    extra = 1


class WithRoles(ForAdministrators[M]):
    inlines = (Roles,)

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        """Compares the roles before and after, since a row may be handed to another person."""
        before = _roles_in(form.instance)
        formset.save()
        after = _roles_in(form.instance)
        for project, user in before | after:
            if (role := after.get((project, user), "")) != before.get((project, user)):
                services.note_role(user_of(request), project, user, role)


def _roles_in(holder: Project | User) -> dict[tuple[Project, User], str]:
    memberships = holder.memberships.select_related("project", "user").order_by("pk")
    return {(row.project, row.user): row.role for row in memberships}


@admin.register(User)
class PersonAdmin(WithRoles[User], UserAdmin[User]):
    list_display = ("username", "email", "is_active", "is_superuser", "last_login")
    readonly_fields = ("last_login", "date_joined")
    actions = ("invite",)

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> Any:
        before = self.get_object(request, id)
        response = super().user_change_password(request, id, form_url)
        if (user := self.get_object(request, id)) and before and user.password != before.password:
            services.finish_password_reset(user)
            audit.note(user_of(request), "reset", f"the password of {user}", None)
        return response

    @admin.action(description="Make links that let them choose a password", permissions=["change"])
    def invite(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse:
        links = [
            (user, request.build_absolute_uri(services.invitation_path(user))) for user in users
        ]
        for user in users:
            audit.note(user_of(request), "invited", f"{user} to choose a password", None)
        context = {**self.admin_site.each_context(request), "title": "Invitations", "links": links}
        return TemplateResponse(request, "accounts/invitations.html", context)


admin.site.unregister(Group)


@admin.register(Group)
class GroupsAdmin(ForAdministrators[Group], GroupAdmin):
    pass


@admin.register(Project)
class ProjectAdmin(WithRoles[Project]):
    formfield_overrides = {PositiveIntegerField: {"form_class": IntegerFormField}}  # noqa: RUF012
    filter_horizontal = ("sources",)
    list_display = ("name", "everyone", "cpu_limit", "gpu_limit")
    list_editable = ("cpu_limit", "gpu_limit")
    search_fields = ("name",)

    def save_model(self, request: HttpRequest, obj: Project, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if change and "name" in form.changed_data:
            Action.objects.filter(project=form.initial["name"]).update(project=obj.name)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Lists what keeps the projects from being deleted.

        Django's own would load and list every run.
        """
        relations = ("runs", "scripts", "sweeps", "presets", "packages", "datasets", "reports")
        protected = [
            f"{project} is the default project" for project in objs if project.is_default
        ] + [
            f"{project} has {count:,} {name}"
            for project in objs
            for name in relations
            if (count := getattr(project, name).count())
        ]
        protected += [
            f"{project} has deleted runs. Remove them for good, and try again in a few minutes"
            for project in objs
            if project.runs(manager="with_deleted").filter(is_deleted=True).exists()
            or project.sweeps(manager="with_deleted").exclude(kept_until=None).exists()
        ]
        return list(map(str, objs)), {"projects": len(objs)}, set(), protected


@admin.register(Action)
class ActionAdmin(InProjects[Action]):
    list_display = ("at", "who", "verb", "what", "project")
    list_filter = ("verb", "who", "project", "at")
    search_fields = ("what", "who")

    def within(self, projects: QuerySet[Project]) -> Q:
        return Q(project__in=projects.values("name"))

    def has_change_permission(self, request: HttpRequest, obj: Action | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Action | None = None) -> bool:
        return False


@admin.register(Token)
class TokenAdmin(ForAdministrators[Token]):
    list_display = ("name", "user", "is_read_only", "expires_at", "last_used_at")
    list_filter = ("user", "last_used_at")
    search_fields = ("name", "user__username")

    def get_readonly_fields(
        self, request: HttpRequest, obj: Token | None = None
    ) -> tuple[str, ...]:
        return ("user", "created_at", "last_used_at") if obj else ()

    def save_model(self, request: HttpRequest, obj: Token, form: Any, change: bool) -> None:
        if not change:
            request.META["rlweb.new_token"] = services.issue_token(obj)
        super().save_model(request, obj, form, change)

    def response_add(
        self, request: HttpRequest, obj: Token, post_url_continue: str | None = None
    ) -> HttpResponse:
        """Shows the new token in this one reply. A message would pass through the session table."""
        secret = request.META["rlweb.new_token"]
        context = {**self.admin_site.each_context(request), "title": obj.name, "secret": secret}
        return TemplateResponse(request, "accounts/new_token.html", context)
