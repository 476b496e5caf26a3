"""Who may run what of a package that is already here.

A script's arguments can name any file, class or command, so choosing them is bringing code.
"""

import re
from collections.abc import Mapping
from typing import Any

from django.core.exceptions import PermissionDenied

from rlweb.accounts.models import User
from rlweb.packages import variables
from rlweb.packages.models import BRING_CODE, Snapshot
from rlweb.runs.models import Job
from trainer.spec.differences import leaves

_LOADED = ("env", "input_")
"""RLlib imports a dotted name that is given for one of these settings, or reads a path."""
_PLAIN_NAME = re.compile(r"[\w-]+(/[\w-]+)?")


def require_permitted(user: User, spec: Mapping[str, Any], snapshot: Snapshot | None) -> None:
    """Raises PermissionDenied if a checked spec's `source` would widen what the user can run.

    Without the permission to bring code, they can repeat what any job of the package has run.
    """
    variables.require_own(user, spec)
    wanted = _choices_in(spec)
    if not wanted or snapshot is None or user.has_perm(BRING_CODE):
        return
    earlier = Job.objects.filter(snapshot__package=snapshot.package_id).order_by("-pk")
    for other in earlier.values_list("spec", flat=True).iterator():
        if wanted.items() <= _choices_in(other).items():
            return
    raise PermissionDenied(
        f"{user} may not bring code, and so can only repeat the {' and '.join(wanted)} of an "
        f"earlier launch of {snapshot.package}. An administrator can grant the permission in the "
        "admin panel."
    )


def _choices_in(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the parts of a spec that choose code which no parsing of the package has found."""
    source = spec.get("source")
    if not source:
        return {}
    choices = {"command line": source} if "script" in source else {}
    for path, value in leaves(spec.get("config") or {}):
        is_loaded = path.rpartition(".")[2] in _LOADED and ".env_config." not in path
        if is_loaded and not _PLAIN_NAME.fullmatch(str(value)):
            choices[path] = value
    return choices
