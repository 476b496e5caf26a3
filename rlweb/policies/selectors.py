from django.db.models import QuerySet

from rlweb.accounts.models import User
from rlweb.runs.models import Checkpoint, Job
from rlweb.runs.selectors.runs import runs_of
from trainer.algorithms import ALGORITHMS
from trainer.spec.model import Spec


def uses_of(user: User) -> QuerySet[Job]:
    """Returns the evaluations, recordings, data sets, exports and servers, newest first."""
    kinds = [kind for kind in Job.Kind if kind.declaration.uses_checkpoint]
    found = Job.objects.filter(run__in=runs_of(user), kind__in=kinds)
    return found.select_related("model", "recorded__dataset").order_by("-pk")


def why_unplayable(spec: Spec) -> str:
    """Returns why no job can evaluate or record with this spec, or else an empty string."""
    if spec.is_external:
        return "Its simulator is external. Serve it, and play it from there."
    return ""


def why_unservable(checkpoint: Checkpoint) -> str:
    """Returns why its policy cannot act outside an env runner, or else an empty string."""
    adapter = ALGORITHMS.get(checkpoint.run.algorithm)
    if adapter and adapter.needs_env_runner:
        return f"{adapter.needs_env_runner} So it can be neither served nor exported."
    return ""


def why_unexportable(checkpoint: Checkpoint) -> str:
    """Returns why the spec rules out an export, or else an empty string.

    The job may still refuse a network that torch cannot trace.
    """
    if reason := why_unservable(checkpoint):
        return reason
    code = checkpoint.job.parsed_spec.code
    connectors = [*code.named("connectors"), *code.named("action_connectors")]
    if not connectors:
        return ""
    names = ", ".join(connector.name for connector in connectors)
    return (
        f"{names} cannot be exported: a connector of your own is Python, outside the "
        "network. Do its work in the RLModule, or in a wrapper of the environment."
    )


def opponents_of(checkpoint: Checkpoint) -> list[str]:
    """Returns the modules that a self-play checkpoint can play in place of its pool."""
    self_play = checkpoint.job.parsed_spec.self_play
    if not self_play:
        return []
    candidates = [self_play.against, *self_play.snapshots, self_play.module]
    return [name for name in candidates if name in checkpoint.modules]
