"""Saved views."""

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from rlweb.accounts.access import found, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.comparing.models import SavedView
from trainer.spec.kinds import Text

_NAME = Text(80)


def views_of(user: User) -> QuerySet[SavedView]:
    return SavedView.objects.filter(project__in=projects_of(user))


@require_POST
def save(request: HttpRequest) -> HttpResponse:
    post, project = request.POST, project_for(user_of(request), project_in(request))
    page = post["page"] if post.get("page") in SavedView.Page.values else SavedView.Page.LIST
    view = SavedView(page=page, query=QueryDict(post.get("back", "")).urlencode())
    try:
        named = {"project": project, "name": _NAME.clean(post.get("name", ""))}
    except ValueError as error:
        messages.error(request, f"The view needs a name. {error}")
    else:
        _, is_new = SavedView.objects.get_or_create({"page": page, "query": view.query}, **named)
        if is_new:
            messages.success(request, f"Saved the view {named['name']}.")
        else:
            messages.error(
                request, f"There is a view {named['name']}. Delete it, or take another name."
            )
    return redirect(view)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    found(request, views_of(user_of(request)), pk=pk).delete()
    return redirect("runs")
