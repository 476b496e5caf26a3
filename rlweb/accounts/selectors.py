from django.db.models import QuerySet

from rlweb.accounts.models import Project, User


def default_project() -> Project:
    return Project.objects.get_or_create(is_default=True, defaults={"name": "Default"})[0]


def projects_of(user: User) -> QuerySet[Project]:
    return Project.objects.all() if user.is_superuser else Project.objects.filter(is_default=True)
