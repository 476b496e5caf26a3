"""Lets jobs load a checkpoint that was made outside rlweb."""

import zipfile

from django.core.exceptions import PermissionDenied
from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.models import User
from rlweb.runs import indexing
from rlweb.runs.checkpoints import services
from rlweb.runs.models import Checkpoint
from rlweb.web.errors import Conflict
from trainer.algorithms import ALGORITHMS
from trainer.report import foreign
from trainer.spec.observations import NORMALIZE
from trainer.spec.paths import changed


@transaction.atomic
def trust(user: User, checkpoint: Checkpoint) -> None:
    """Raises Conflict if no job could play it as it was trained."""
    if not user.is_superuser:
        raise PermissionDenied("Only an administrator can trust a checkpoint.")
    services.hold(checkpoint)
    if checkpoint.is_trusted:
        return
    run, job = checkpoint.run, checkpoint.job
    if run.algorithm not in ALGORITHMS:
        raise Conflict("Its algorithm is not one that rlweb trains, so no job could load it.")
    try:
        connectors = foreign.connectors_in(checkpoint.location)
    except zipfile.BadZipFile:
        raise Conflict("Its file is no checkpoint, so no job could load it.") from None
    if own := foreign.not_understood(connectors):
        raise Conflict(
            f"It was trained through {', '.join(own[:5])}, which rlweb cannot build again. "
            "Download it, and load it in your own script."
        )
    if foreign.NORMALIZER in connectors:  # A dumped config has only the name of a function.
        for each in (run, job):
            each.spec = changed(each.spec, {NORMALIZE: True})
            each.save(update_fields=["spec"])
        indexing.add(run, {NORMALIZE: True})
    checkpoint.is_trusted = True
    checkpoint.save(update_fields=["is_trusted"])
    audit.note(user, "trusted", f"the checkpoint of {checkpoint}", run.project)
