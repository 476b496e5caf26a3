"""The form of "Add to report". A page shows it in a dialog, so that the reader stays there."""

from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from rlweb.accounts.access import changeable_ids, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project
from rlweb.accounts.selectors import changeable_by
from rlweb.reports import kinds, selectors, services
from rlweb.reports.document import Block, BlockError
from rlweb.reports.figures import Figure, Reading
from rlweb.web.errors import Conflict, InvalidInput, page_status
from rlweb.web.parameters import takes
from rlweb.web.queries import is_an_id

_OFFERED = 100


@takes("kind", "query")
@require_http_methods(["GET", "POST"])
def add(request: HttpRequest) -> HttpResponse:
    """`query` is that of the page which shows the figure."""
    user = user_of(request)
    typed = request.POST if request.method == "POST" else request.GET
    if request.method == "GET" and not (typed.get("kind") and changeable_ids(request)):
        return redirect("reports")
    reports = list(selectors.open_reports_of(user).defer("text", "additions")[:_OFFERED])
    own = next((report for report in reports if report.saved_by == user.username), None)
    context: dict[str, Any] = {
        "typed": typed,
        "reports": reports,
        "chosen": typed.get("report", str(own.pk) if own else ""),
    }
    try:
        if request.method == "POST":
            context |= _added(request)
        else:
            projects = changeable_by(user)
            shown = _block_in(typed, Reading(user, projects[0]))[1].projects
            context["project"] = next((project for project in projects if project.pk in shown), "")
    except InvalidInput as error:
        context["refusal"] = " ".join(text for texts in error.errors.values() for text in texts)
    except (BlockError, Conflict) as error:
        context["refusal"] = str(error)
    status = page_status(request, context.get("refusal"))
    return render(request, "reports/add.html", context, status=status)


def _block_in(typed: QueryDict, reading: Reading) -> tuple[Block, Figure]:
    """Returns the block and its figure. Raises BlockError for one that could not be shown."""
    shown = dict(QueryDict(typed.get("query", "")).lists())
    block = kinds.block_from_page(typed.get("kind", ""), shown, reading)
    if (figure := kinds.draw(block, reading)).error:
        raise BlockError(figure.error)
    return block, figure


def _added(request: HttpRequest) -> dict[str, Any]:
    user, typed = user_of(request), request.POST
    if chosen := typed.get("report", ""):
        report = (
            selectors.open_reports_of(user).filter(pk=chosen if is_an_id(chosen) else 0).first()
        )
        if report is None:
            raise Conflict("That report has been frozen or deleted, or is not yours to change.")
        block, figure = _block_in(typed, Reading(user, report.project))
        report = services.add(report, user, block)
    else:
        project = project_for(user, project_in(request))
        block, figure = _block_in(typed, Reading(user, project))
        report = services.create(user, project, typed.get("title", ""), block.source)
    others = Project.objects.filter(pk__in=figure.projects, everyone="")
    return {"added_to": report, "others": others.exclude(pk=report.project_id)}
