from django import template

from rlweb.runs.services.deletion import KEPT_FOR

register = template.Library()


@register.simple_tag
def restorable() -> str:
    """Returns the sentence that ends each question about deleting runs."""
    return f"You can undo this for {KEPT_FOR.days} days."
