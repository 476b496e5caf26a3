from typing import Any

from django import template

from rlweb.accounts import access, selectors
from rlweb.accounts.models import Project, User

register = template.Library()
register.filter(access.may_change)
register.filter(selectors.changeable_by)


@register.filter
def several_projects(user: User) -> list[Project]:
    """Empty for one who has only one, and so need not think of projects."""
    found = list(selectors.projects_of(user).order_by("-is_default", "name"))
    return found * (len(found) > 1)


@register.inclusion_tag("accounts/project_field.html", takes_context=True)
def project_field(context: Any, chosen: object = "") -> dict[str, Any]:
    request = context.request
    typed = request.POST.get("project") or request.GET.get("project", "")
    able = selectors.changeable_by(request.user) if several_projects(request.user) else []
    return {"projects": able, "chosen": str(chosen or typed)}
