from django import template

from rlweb.runs.selectors import scores

register = template.Library()
register.filter("headline", scores.headline_of)
register.filter("best", scores.best_of)
