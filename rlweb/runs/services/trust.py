"""Lets jobs load a checkpoint that was made outside rlweb."""

import zipfile

from django.core.exceptions import PermissionDenied
from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.models import User
from rlweb.artifacts.store import store
from rlweb.runs.models import Checkpoint
from rlweb.runs.services import checkpoints, setting_values
from rlweb.web.errors import Conflict
from trainer.algorithms import ALGORITHMS
from trainer.report import foreign
from trainer.spec.observations import NORMALIZE
from trainer.spec.paths import changed


def mark_trusted(user: User, checkpoint: Checkpoint) -> None:
    """Marks a checkpoint as trusted. Raises Conflict if no job could play it as trained."""
    if not user.is_superuser:
        raise PermissionDenied("Only an administrator can trust a checkpoint.")
    if checkpoint.is_trusted:
        return
    if checkpoint.run.algorithm not in ALGORITHMS:
        raise Conflict("Its algorithm is not one that rlweb trains, so no job could load it.")
    try:
        with store().open(checkpoint.path) as archive:  # It may be slow, so no lock is held yet.
            connectors = foreign.connectors_in(archive)
    except FileNotFoundError:
        raise Conflict("Its file is missing, so no job could load it.") from None
    except zipfile.BadZipFile:
        raise Conflict("Its file is no checkpoint, so no job could load it.") from None
    if own := foreign.unsupported_connectors(connectors):
        raise Conflict(
            f"It was trained through {', '.join(own[:5])}, which rlweb cannot build again. "
            "Download it, and load it in your own script."
        )
    _store_trust(user, checkpoint, is_normalized=foreign.NORMALIZER in connectors)


@transaction.atomic
def _store_trust(user: User, checkpoint: Checkpoint, *, is_normalized: bool) -> None:
    checkpoints.hold(checkpoint)
    run, job = checkpoint.run, checkpoint.job
    if is_normalized:  # A dumped config has only the name of a function.
        for row in (run, job):
            row.spec = changed(row.spec, {NORMALIZE: True})
            row.save(update_fields=["spec"])
        setting_values.add(run, {NORMALIZE: True})
    checkpoint.is_trusted = True
    checkpoint.save(update_fields=["is_trusted"])
    audit.note(user, "trusted", f"the checkpoint of {checkpoint}", run.project)
