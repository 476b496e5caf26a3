"""The record of who launched, stopped or deleted what."""

from rlweb.accounts.models import Action, Project, User


def note(user: User | None, verb: str, what: str, project: Project) -> None:
    """With no user, rlweb did it by a rule, as when a sweep stops a run early."""
    who = user.username if user else "rlweb"
    Action.objects.create(who=who, verb=verb, what=what[:300], project=project.name)
