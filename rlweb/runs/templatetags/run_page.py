"""What the heading and the tabs of a run need, so that a tab's view has only to give the run."""

from typing import Any

from django import template
from django.urls import reverse
from django.utils.html import format_html

from rlweb.runs.models import Run
from rlweb.runs.selectors.changes import why_nothing_changes
from rlweb.runs.selectors.cursors import progress_cursor

register = template.Library()
register.filter(why_nothing_changes)


@register.filter
def has_matchups(run: Run) -> bool:
    is_multi_agent = run.is_launched and run.parsed_spec.is_multi_agent
    return bool(run.has_episodes and run.modules) or is_multi_agent


@register.simple_tag(takes_context=True)
def run_tab(context: Any, label: str, route: str, *further_routes: str) -> str:
    """Returns a tab's link. It is marked as current on any of the routes."""
    is_current = context.request.resolver_match.url_name in (route, *further_routes)
    link = '<a href="{}" aria-current="page">{}</a>' if is_current else '<a href="{}">{}</a>'
    return format_html(link, reverse(route, args=[context["run"].pk]), label)


@register.simple_tag(takes_context=True)
def labels_of(context: Any, run: Run) -> Any:
    """Returns the values of the form for tags and notes: as typed, if they were just refused."""
    if context.get("labels_refusal"):
        return context.request.POST
    tags = ", ".join(map(str, run.tags.all()))
    return {"notes": run.notes, "tags": tags, "archived": run.is_archived}


@register.simple_tag(takes_context=True)
def pulse_url(context: Any, run: Run) -> str:
    """Returns the address that the heading polls, with what the page has seen of the run."""
    seen = {"cursor": progress_cursor(run), "state": run.state}
    if tab := context.get("saved_tab"):
        seen |= {"tab": tab, "saved": context["saved"]}
    return reverse("run-pulse", args=[run.pk], query=seen)
