from django.db.models import Q, QuerySet

from rlweb.accounts.models import Membership, Project, Role, User


def default_project() -> Project:
    first = {"name": "Default", "everyone": Role.MEMBER}
    return Project.objects.get_or_create(is_default=True, defaults=first)[0]


def projects_of(user: User) -> QuerySet[Project]:
    """Those that they may look into."""
    if user.is_superuser:
        return Project.objects.all()
    own = Membership.objects.filter(user=user).values("project")
    return Project.objects.filter(Q(pk__in=own) | ~Q(everyone=""))


def roles_of(user: User) -> dict[Project, str]:
    """The default project first. An administrator owns them all."""
    default_project()
    own = dict(user.memberships.values_list("project", "role"))
    return {
        each: Role.OWNER if user.is_superuser else own.get(each.pk, each.everyone)
        for each in projects_of(user).order_by("-is_default", "name")
    }


def changeable_by(user: User) -> list[Project]:
    return [each for each, role in roles_of(user).items() if role != Role.VIEWER]


def sources_of(project: Project | None) -> QuerySet[Project]:
    """Whose code and weights its runs may use: all who see such a run can see those too.

    None is for a command on the server, which may use any.
    """
    every = Project.objects.all()
    return every.filter(Q(pk=project.pk) | ~Q(everyone="")) if project else every
