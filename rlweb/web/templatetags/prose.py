from django import template
from django.utils.safestring import SafeString, mark_safe

from rlweb.web.markdown import html_of, parse

register = template.Library()


@register.filter
def markdown(text: str) -> SafeString:
    return mark_safe(html_of(parse(text)))
