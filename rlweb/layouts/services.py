from typing import Any

from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.models import Project, User
from rlweb.layouts.models import Layout
from rlweb.layouts.selectors import layout_of
from rlweb.web.errors import Conflict


@transaction.atomic
def save(user: User, project: Project, arrangement: dict[str, Any], version: int | None) -> Layout:
    """Replaces the project's layout. Raises Conflict if that is no longer at the given version.

    Saving what is there already does nothing, so a request whose reply was lost can be repeated.
    """
    # The project is locked, since its first layout has no row yet.
    Project.objects.select_for_update(no_key=True).get(pk=project.pk)
    layout = layout_of(project)
    if layout.arrangement == arrangement:
        return layout
    if version not in (None, layout.version):
        who = layout.saved_by or "Someone"
        raise Conflict(f"{who} has saved another layout for {project} in the meantime.")
    layout.arrangement, layout.saved_by = arrangement, user
    layout.version += 1
    layout.save()
    audit.note(user, "changed", "the layout of the charts", project)
    return layout
