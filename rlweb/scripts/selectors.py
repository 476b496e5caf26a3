from django.db.models import QuerySet

from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.scripts.models import Script


def scripts_of(user: User) -> QuerySet[Script]:
    return Script.objects.filter(project__in=projects_of(user)).select_related("job")


def log_of(script: Script) -> str:
    return "".join(script.job.log_chunks.order_by("pk").values_list("text", flat=True))
