"""The list of runs, and what can be done to many of them."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import F, QuerySet
from django.db.models.expressions import Case, When
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from rlweb.accounts.access import permitted
from rlweb.accounts.authentication import user_of
from rlweb.accounts.selectors import changeable_by
from rlweb.comparing.choosing import Choice, chosen
from rlweb.comparing.selectors import views_of
from rlweb.comparing.settings import settings_by_run, with_sort_keys
from rlweb.runs.filters import RunFilter
from rlweb.runs.models import Run
from rlweb.runs.selectors import search
from rlweb.runs.selectors.runs import deleted_runs_of, runs_of
from rlweb.runs.services import actions, labels
from rlweb.runs.views.runs import show_deleted_message
from rlweb.web.errors import Conflict, InvalidInput
from rlweb.web.parameters import takes
from rlweb.web.passes import paced
from trainer.spec.problems import suggest

COLUMNS = {
    "name": "Name",
    "state": "State",
    "algorithm": "Algorithm",
    "env": "Environment",
    "return_mean": "Return",
    "best_return": "Best return",
    "env_steps": "Env steps",
    "wall_time": "Time",
    "created_at": "Created",
}
_IN_ZERO_SUM_GAMES = {"return_mean": "win_rate", "best_return": "best_win_rate"}
TEXT_COLUMNS = ("name", "state", "algorithm", "env")
MAX_CHOSEN_COLUMNS = 12


@takes("q", "state", "project", "archived", "algorithm", "env", "columns", "sort", "page")
@require_GET
def run_list(request: HttpRequest) -> HttpResponse:
    everything = runs_of(user_of(request))
    typed = request.GET
    run_filter = RunFilter(
        {**typed.dict(), "archived": typed.get("archived") or "false"}, everything
    )
    errors = [message for field_errors in run_filter.errors.values() for message in field_errors]
    paths = []
    for name in typed.get("columns", "").replace(",", " ").split()[:MAX_CHOSEN_COLUMNS]:
        try:
            paths.append(search.setting_path(name, everything))
        except ValueError as error:
            errors.append(str(error))
    paths = list(dict.fromkeys(paths))
    sort = typed.get("sort", "")
    if (column := sort.removeprefix("-")) not in (*COLUMNS, *paths):
        if column:
            hint = suggest(column, [*COLUMNS, *paths])
            errors.append(f"There is no column {column[:100]}, so the newest come first.{hint}")
        sort = "-created_at"
    matching = run_filter.qs if run_filter.is_valid() else everything.none()
    ids = _in_order(matching, sort).values_list("pk", flat=True)
    page = Paginator(ids, 50).get_page(typed.get("page"))
    shown = list(page)
    by_id = everything.defer("spec", "notes").prefetch_related("tags", "project").in_bulk(shown)
    runs = [by_id[pk] for pk in shown if pk in by_id]
    values = settings_by_run(runs, paths) if paths else {}
    context = {
        "filter": run_filter,
        "errors": errors,
        "page": page,
        "rows": [(run, [values[run.pk].get(path, "") for path in paths]) for run in runs],
        "has_runs": everything.exists(),
        "has_deleted_runs": deleted_runs_of(user_of(request)).exists(),
        "may_launch": bool(changeable_by(user_of(request))),
        "sort": sort,
        "columns": [_column(name, sort) for name in dict.fromkeys(["name", *paths, *COLUMNS])],
        "views": views_of(user_of(request)),
    }
    return render(request, "comparing/list.html", context)


def _in_order(runs: QuerySet[Run], sort: str) -> QuerySet[Run]:
    name = sort.removeprefix("-")
    keys: list[Any] = [F(name)]
    if name in _IN_ZERO_SUM_GAMES:
        keys = [Case(When(is_zero_sum=True, then=_IN_ZERO_SUM_GAMES[name]), default=name)]
    elif name not in COLUMNS:
        runs, keys = with_sort_keys(runs, name)
    if sort.startswith("-"):
        return runs.order_by(*(key.desc(nulls_last=True) for key in keys), "-pk")
    return runs.order_by(*(key.asc(nulls_last=True) for key in keys), "-pk")


def _column(name: str, sort: str) -> dict[str, Any]:
    order = {name: "ascending", f"-{name}": "descending"}.get(sort)
    descend_next = order == "ascending" if order else name not in TEXT_COLUMNS
    return {
        "name": name,
        "label": COLUMNS.get(name) or name.rpartition(".")[2],
        "numeric": name not in TEXT_COLUMNS,
        "order": order,
        "next": f"-{name}" if descend_next else name,
    }


@require_POST
def act(request: HttpRequest) -> HttpResponse:
    """Applies an action to the selected runs.

    One that cannot be deleted does not hold up the rest.
    """
    post = request.POST
    action = request.POST.get("action", "")
    try:
        if not post.get("run"):
            raise InvalidInput({"run": ["Select some runs first."]})
        runs = chosen(user_of(request), Choice.given(post))
        for run in runs:
            permitted(request, run)
        if action == "delete":
            _delete(request, runs)
        else:
            verb, count = _act(request, action, runs)
            messages.success(request, f"{verb} {count:,} run{pluralize(count)}.")
    except InvalidInput as error:
        messages.error(request, str(error))
    return redirect(f"{reverse('runs')}?{QueryDict(post.get('back', '')).urlencode()}")


def _act(request: HttpRequest, action: str, runs: list[Run]) -> tuple[str, int]:
    if action in ("tag", "untag"):
        if not (names := labels.tags_in(request.POST.get("tags", ""))):
            raise InvalidInput({"tags": ["Type the tag first."]})
        if action == "tag":
            labels.tag(runs, names)
            return "Tagged", len(runs)
        labels.untag(runs, names)
        return "Untagged", len(runs)
    if action in ("archive", "unarchive"):
        labels.archive(runs, archived=action == "archive")
        return "Archived" if action == "archive" else "Unarchived", len(runs)
    if action == "stop":
        live = [run for run in runs if run.is_live and run.is_launched]
        for run in paced(live):
            actions.stop(run, user_of(request))
        return "Stopping", len(live)
    raise InvalidInput({"action": ["There is no such action."]})


def _delete(request: HttpRequest, runs: list[Run]) -> None:
    deleted = 0
    for run in paced(reversed(runs)):  # A fork goes before its parent.
        try:
            actions.delete(run, user_of(request))
            deleted += 1
        except Conflict as conflict:
            messages.error(request, str(conflict))
    if deleted:
        show_deleted_message(request, f"{deleted:,} run{pluralize(deleted)}")
