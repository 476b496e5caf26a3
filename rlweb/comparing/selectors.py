from django.db.models import Q, QuerySet
from django.http import QueryDict

from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import changeable_by, projects_of
from rlweb.comparing.models import SavedView
from rlweb.web.queries import is_an_id


def views_of(user: User) -> QuerySet[SavedView]:
    return SavedView.objects.filter(Q(project__in=projects_of(user)) | Q(owner=user))


def project_shown_by(query: QueryDict, user: User) -> Project | None:
    """Returns the one project whose runs the view can show, if the user is a member there."""
    projects = projects_of(user)
    if ids := [int(pk) for pk in query.getlist("run") if is_an_id(pk)]:
        projects = projects.filter(runs__in=ids).distinct()
    elif query.get("project"):
        projects = projects.filter(name=query["project"])
    found = list(projects[:2])
    return found[0] if len(found) == 1 and found[0] in changeable_by(user) else None
