"""The record of who launched, stopped, changed or deleted what."""

from rlweb.accounts.models import Action, Project, User


def note(user: User | None, verb: str, what: str, project: Project | None) -> None:
    """Records an action.

    With no user, rlweb did it by a rule, as when a sweep stops a run early. With no project, it
    concerns the whole installation, and only administrators see it.
    """
    who = user.username if user else "rlweb"
    Action.objects.create(who=who, verb=verb, what=what[:300], project=str(project or ""))
