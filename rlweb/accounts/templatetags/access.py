from typing import Any

from django import template

from rlweb.accounts import access, selectors
from rlweb.accounts.models import Project, User

register = template.Library()
register.filter(access.may_change)
register.filter(access.changeable_ids)
register.filter(selectors.changeable_by)


@register.filter
def several_projects(user: User) -> list[Project]:
    """Returns the user's projects, or an empty list if they have only one to choose from."""
    projects = list(selectors.projects_of(user).order_by("-is_default", "name"))
    return projects if len(projects) > 1 else []


@register.inclusion_tag("accounts/project_field.html", takes_context=True)
def project_field(context: Any, chosen: object = "") -> dict[str, Any]:
    request = context.request
    typed = request.POST.get("project") or request.GET.get("project", "")
    changeable = selectors.changeable_by(request.user) if several_projects(request.user) else []
    return {"projects": changeable, "chosen": str(chosen or typed)}
