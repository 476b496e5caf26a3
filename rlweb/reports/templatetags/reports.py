from typing import Any
from urllib.parse import urlencode

from django import template
from django.http import QueryDict
from django.urls import reverse
from django.utils.html import format_html

from rlweb.accounts.access import changeable_ids

register = template.Library()


@register.simple_tag(takes_context=True)
def add_to_report(
    context: Any, kind: str, page_query: QueryDict | None = None, **options: Any
) -> str:
    """Returns the link that adds a figure to a report, for a user who may write one."""
    if not changeable_ids(context.request):
        return ""
    given = dict(page_query.lists()) if page_query else {}
    query = {"kind": kind, "query": urlencode(given | options, doseq=True)}
    link = '<a class="add-to-report" href="{}">Add to report</a>'
    return format_html(link, reverse("report-add", query=query))
