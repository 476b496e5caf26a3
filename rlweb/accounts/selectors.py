from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from rlweb.accounts.models import Membership, Project, Role, User
from rlweb.web import plain_sql


def projects_of(user: User) -> QuerySet[Project]:
    """Returns the projects that the user may look into."""
    if user.is_superuser:
        return Project.objects.all()
    own = Membership.objects.filter(user=user).values("project")
    return Project.objects.filter(Q(pk__in=own) | ~Q(everyone=""))


def roles_of(user: User) -> dict[Project, str]:
    """Returns the user's role in each project, the default first. An administrator owns all."""
    own = Subquery(user.memberships.filter(project=OuterRef("pk")).values("role"))
    projects = projects_of(user).annotate(role=Coalesce(own, "everyone"))
    return {
        project: Role.OWNER if user.is_superuser else project.role
        for project in projects.order_by("-is_default", "name")
    }


def changeable_by(user: User) -> list[Project]:
    return [project for project, role in roles_of(user).items() if role != Role.VIEWER]


def can_work_in(user: User | None, project: Project) -> bool:
    """Returns whether work that the user started, such as a sweep, may go on in their name."""
    if user is None or not user.is_active:
        return False
    if user.is_superuser:
        return True
    # This agrees with `changeable_by`, which is too slow to ask at each report of a run.
    where = "user_id = %s AND project_id = %s"
    roles = plain_sql.select(Membership, ("role",), where, [user.pk, project.pk])
    roles = roles or plain_sql.select(Project, ("everyone",), "id = %s", [project.pk])
    return any(role not in ("", Role.VIEWER) for (role,) in roles)


def sources_of(project: Project | None) -> QuerySet[Project]:
    """Returns the projects whose code and weights its runs may use.

    None is for a command on the server, which may use any.
    """
    if project is None:
        return Project.objects.all()
    granted = Q(pk__in=project.sources.values("pk"))
    return Project.objects.filter(Q(pk=project.pk) | ~Q(everyone="") | granted)


def seen_by_all() -> set[int]:
    """Returns the ids of the projects that no one who can sign in is kept out of."""
    roles = Membership.objects.filter(user=OuterRef("pk"), project=OuterRef(OuterRef("pk")))
    outsiders = User.objects.filter(~Exists(roles), is_active=True, is_superuser=False)
    projects = Project.objects.filter(~Q(everyone="") | ~Exists(outsiders))
    return set(projects.values_list("pk", flat=True))
