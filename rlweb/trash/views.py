from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods

from rlweb.accounts.access import permitted
from rlweb.accounts.authentication import user_of
from rlweb.accounts.selectors import changeable_by
from rlweb.runs.services.deletion import KEPT_FOR
from rlweb.trash import selectors, services
from rlweb.web.errors import conflicts_as_messages
from rlweb.web.parameters import takes
from rlweb.web.queries import is_an_id


@takes("page")
@require_http_methods(["GET", "POST"])
def deleted_runs(request: HttpRequest) -> HttpResponse:
    """Lists the deleted runs. A POST restores the selected ones, or removes them for good."""
    user = user_of(request)
    if request.method == "POST":
        with conflicts_as_messages(request):
            _act(request)
        return redirect("deleted-runs")
    context = {
        "page": Paginator(selectors.runs_deleted_singly(user), 200).get_page(
            request.GET.get("page")
        ),
        "sweeps": selectors.deleted_sweeps_of(user),
        "changeable": [project.pk for project in changeable_by(user)],
        "days": KEPT_FOR.days,
    }
    return render(request, "trash/list.html", context)


def _ids(request: HttpRequest, name: str) -> list[int]:
    return [int(text) for text in request.POST.getlist(name) if is_an_id(text)]


def _act(request: HttpRequest) -> None:
    user = user_of(request)
    selected_runs, selected_sweeps = (_ids(request, name) for name in ("run", "sweep"))
    runs = selectors.selected(user, selected_runs, selected_sweeps)
    sweeps = list(selectors.deleted_sweeps_of(user).filter(pk__in=selected_sweeps))
    for subject in (*runs, *sweeps):
        permitted(request, subject)
    with_sweeps = f" and {len(sweeps):,} sweep{pluralize(len(sweeps))}" if sweeps else ""
    if not (selected_runs or selected_sweeps):
        messages.error(request, "Select some runs first.")
    elif not (runs or sweeps):
        messages.error(request, "Those runs have been restored or removed in the meantime.")
    elif "remove" in request.POST:
        services.remove_for_good(runs, user, sweeps)
        count = len(runs)
        messages.success(request, f"Removed {count:,} run{pluralize(count)}{with_sweeps} for good.")
    else:
        count = len(services.restore(runs, user, sweeps))
        needed = ", since sweeps come back whole and forks with their parents"
        reason = needed if count > len(runs) else ""
        messages.success(request, f"Restored {count:,} run{pluralize(count)}{with_sweeps}{reason}.")
