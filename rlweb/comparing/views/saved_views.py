"""Saved views."""

from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from rlweb.accounts.access import permitted, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import changeable_by, projects_of
from rlweb.comparing.models import SavedView
from rlweb.web.queries import is_an_id
from trainer.spec.fields.value_types import Text

_NAME = Text(80)


def views_of(user: User) -> QuerySet[SavedView]:
    return SavedView.objects.filter(Q(project__in=projects_of(user)) | Q(owner=user))


@require_POST
def save(request: HttpRequest) -> HttpResponse:
    post = request.POST
    user = user_of(request)
    page = post["page"] if post.get("page") in SavedView.Page.values else SavedView.Page.LIST
    query = QueryDict(post.get("back", ""))
    view = SavedView(page=page, query=query.urlencode())
    chosen = project_in(request)
    project = project_for(user, chosen) if chosen else _project_shown_by(query, user)
    try:
        name = _NAME.clean(post.get("name", ""))
    except ValueError as error:
        messages.error(request, f"The view needs a name. {error}")
        return redirect(view)
    _, is_new = SavedView.objects.get_or_create(
        {"page": page, "query": view.query},
        name=name,
        project=project,
        owner=None if project else user,
    )
    if not is_new:
        messages.error(request, f"There is a view {name}. Delete it, or take another name.")
    elif project and projects_of(user).count() == 1:
        messages.success(request, f"Saved the view {name}.")
    else:
        messages.success(request, f"Saved the view {name}, for {project or 'you alone'}.")
    return redirect(view)


def _project_shown_by(query: QueryDict, user: User) -> Project | None:
    """Returns the one project whose runs the view can show, if the user is a member there."""
    projects = projects_of(user)
    if ids := [int(pk) for pk in query.getlist("run") if is_an_id(pk)]:
        projects = projects.filter(runs__in=ids).distinct()
    elif query.get("project"):
        projects = projects.filter(name=query["project"])
    found = list(projects[:2])
    return found[0] if len(found) == 1 and found[0] in changeable_by(user) else None


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    view = get_object_or_404(views_of(user_of(request)), pk=pk)
    if view.project_id:
        permitted(request, view)
    view.delete()
    return redirect("runs")
