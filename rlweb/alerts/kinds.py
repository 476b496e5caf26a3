"""Every kind of finding, the likeliest cause first. Programs rely on their names."""

from collections.abc import Callable
from dataclasses import dataclass

from rlweb.alerts.history import History, Module
from rlweb.alerts.outcomes import Outcome
from rlweb.alerts.progress import Progress
from rlweb.alerts.signs import inputs, operation, policy, returns, updates, values
from rlweb.runs.models import Job, Run


@dataclass(frozen=True)
class Kind:
    """A kind has one of the three checks, which returns None for a run that it cannot judge."""

    name: str
    title: str
    subject: str
    """What its check looks at."""
    explains: str = ""
    """The space-separated kinds that can follow from it. Each comes later in `KINDS`."""
    of_module: Callable[[Module, Progress], Outcome | None] | None = None
    of_returns: Callable[[Progress], Outcome | None] | None = None
    of_job: Callable[[Run, Job, History], Outcome | None] | None = None


_POOR = "collapsed no-better-than-random plateau"
_SPOILT = f"dead-units entropy-collapsed actions-saturated critic-not-learning {_POOR}"
_DIVERGED = f"no-reward value-clipped q-diverging update-too-small loss {_SPOILT}"

KINDS = (
    Kind("stalled", "Training has stalled", "Iterations end", of_job=operation.stalled),
    Kind("no-episodes", "No episode ends", "Episodes end", of_job=operation.no_episodes),
    Kind(
        "observation-scale",
        "The observations are badly scaled",
        "Size of the observations",
        f"update-too-large {_DIVERGED}",
        inputs.observation_scale,
    ),
    Kind(
        "reward-scale",
        "The rewards are badly scaled",
        "Size of the values to learn",
        f"update-too-large {_DIVERGED}",
        inputs.reward_scale,
    ),
    Kind(
        "stale-samples",
        "The samples are stale",
        "Policy lag",
        _SPOILT,
        updates.stale_samples,
    ),
    Kind(
        "update-too-large",
        "The updates are too large",
        "Updates are not too large",
        _DIVERGED,
        updates.too_large,
    ),
    Kind(
        "value-clipped",
        "The value loss is clipped",
        "The value loss against its clip",
        f"critic-not-learning {_POOR}",
        values.clipped,
    ),
    Kind(
        "q-diverging",
        "The Q values diverge",
        "Q against the largest true value",
        f"loss {_SPOILT}",
        values.q_diverging,
    ),
    Kind(
        "entropy-collapsed",
        "Entropy has collapsed",
        "Entropy against its maximum",
        f"no-reward update-too-small actions-saturated critic-not-learning {_POOR}",
        policy.entropy_collapsed,
    ),
    Kind(
        "dead-units",
        "A layer's units are dead",
        "Dormant and saturated units",
        f"no-reward update-too-small critic-not-learning {_POOR}",
        policy.dead_units,
    ),
    Kind(
        "no-reward",
        "The reward never varies",
        "Returns differ",
        f"update-too-small actions-saturated critic-not-learning {_POOR}",
        inputs.no_reward,
    ),
    Kind(
        "update-too-small",
        "The updates are too small",
        "Updates are not too small",
        f"critic-not-learning {_POOR}",
        updates.too_small,
    ),
    Kind(
        "actions-saturated",
        "The actions sit at their bounds",
        "Actions at their bounds",
        f"critic-not-learning {_POOR}",
        policy.actions_saturated,
    ),
    Kind("loss", "A loss is not finite", "Losses are finite", _POOR, of_job=operation.broken_loss),
    Kind(
        "critic-not-learning",
        "The critic is not learning",
        "Explained variance",
        _POOR,
        values.not_learning,
    ),
    Kind(
        "collapsed",
        "The return has collapsed",
        "The return against its best",
        "no-better-than-random plateau",
        of_returns=returns.collapsed,
    ),
    Kind(
        "no-better-than-random",
        "It is no better than random",
        "The return against random play",
        "plateau",
        of_returns=returns.no_better_than_random,
    ),
    Kind("plateau", "The return has stopped rising", "The return rises", of_job=operation.plateau),
    Kind("restarts", "Env runners were restarted", "Env runners live", of_job=operation.restarts),
    Kind("retried", "The job was retried", "The job lives", of_job=operation.retried),
    Kind("memory", "Memory keeps growing", "Memory", of_job=operation.memory),
    Kind("disk", "The disk is nearly full", "Free disk", of_job=operation.low_disk),
)
