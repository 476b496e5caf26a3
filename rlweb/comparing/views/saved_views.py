"""Saving a list or a comparison under a name, and deleting one."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from rlweb.accounts.access import permitted, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.accounts.selectors import projects_of
from rlweb.comparing import selectors, services
from rlweb.comparing.models import SavedView
from rlweb.web.errors import conflicts_as_messages
from trainer.spec.fields.value_types import Text

_NAME = Text(80)


@require_POST
def save(request: HttpRequest) -> HttpResponse:
    post = request.POST
    user = user_of(request)
    page = post["page"] if post.get("page") in SavedView.Page.values else SavedView.Page.LIST
    query = QueryDict(post.get("back", ""))
    view = SavedView(page=page, query=query.urlencode())
    chosen = project_in(request)
    project = project_for(user, chosen) if chosen else selectors.project_shown_by(query, user)
    try:
        name = _NAME.clean(post.get("name", ""))
    except ValueError as error:
        messages.error(request, f"The view needs a name. {error}")
        return redirect(view)
    with conflicts_as_messages(request):
        services.save_view(user, project, name, page, view.query)
        is_only_project = project and projects_of(user).count() == 1
        audience = "" if is_only_project else f", for {project or 'you alone'}"
        messages.success(request, f"Saved the view {name}{audience}.")
    return redirect(view)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    view = get_object_or_404(selectors.views_of(user_of(request)), pk=pk)
    if view.project_id:
        permitted(request, view)
    services.delete_view(view)
    return redirect("runs")
