"""The list of projects, and the page on which roles are given."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_http_methods

from rlweb.accounts import services
from rlweb.accounts.authentication import user_of
from rlweb.accounts.forms import RoleForm
from rlweb.accounts.models import Role
from rlweb.accounts.selectors import projects_of, roles_of
from rlweb.web.errors import page_status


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
