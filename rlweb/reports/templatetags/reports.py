from typing import Any
from urllib.parse import urlencode

from django import template
from django.http import QueryDict
from django.urls import reverse
from django.utils.html import format_html

register = template.Library()


@register.simple_tag
def add_to_report(kind: str, page_query: QueryDict | None = None, **options: Any) -> str:
    """Returns the link that adds a figure to a report. A style hides it from those who cannot."""
    given = dict(page_query.lists()) if page_query else {}
    query = {"kind": kind, "query": urlencode(given | options, doseq=True)}
    link = '<a class="add-to-report" href="{}">Add to report</a>'
    return format_html(link, reverse("report-add", query=query))
