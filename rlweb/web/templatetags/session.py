from django import template

from rlweb.web.session import csrf_version

register = template.Library()
register.filter(csrf_version)
