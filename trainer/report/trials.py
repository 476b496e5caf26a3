"""What passes between a script's Tune experiment and rlweb.

Tune gives a trial an actor for one turn or for many: a pause, a copy of another trial's weights or
a failure ends a turn. Each turn is a job of the trial's run, and queues by itself.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from trainer.report.calls import Body
from trainer.report.events import Count, Ended, Finite, Message, Name, Text

Action = Literal["wait", "train", "stop", "kill", "refuse"]
TRIAL_PROCESS = "trial "
"""Begins the `process` in the options of each job that trains in a trial's actor."""


class TrialQueued(Message):
    """Tune wants an actor for the trial, and will not ask Ray until rlweb says so."""

    kind: Literal["queued"] = "queued"
    trial: Name
    name: Name
    has_own_name: bool = False
    """The script named it."""
    token: Annotated[str, Field(min_length=32)]
    """The actor will report this turn with it."""
    built: dict[str, Any] | None
    """A `BuiltConfig`. It is None for a function, until that builds an Algorithm."""
    demand: dict[str, Any]
    values: dict[Name, Any]
    """What Tune chose for it, by names such as `lr` and `env_config.size`."""
    copied_from: Text = ""
    """The trial whose checkpoint this turn starts from, if that is another."""


class TrialStarted(Message):
    kind: Literal["started"] = "started"
    trial: Name


class TrialScored(Message):
    """The latest value of the experiment's metric. It is None if that is not finite."""

    kind: Literal["scored"] = "scored"
    trial: Name
    score: Finite | None


class TurnEnded(Message):
    """The trial's actor has sent all that it had, or has died."""

    kind: Literal["ended"] = "ended"
    trial: Name
    ended: Ended
    goes_on: bool = False
    """Tune keeps the trial for a later turn."""


TrialUpdate = TrialQueued | TrialStarted | TrialScored | TurnEnded


class TuneSettings(Message):
    name: Name
    trials: Count
    """How many Tune plans, or 0 if it has no limit."""
    metric: Text = ""
    lower_is_better: bool = False
    searcher: Text = ""
    scheduler: Text = ""
    changes_trials: bool = False
    """Its scheduler changes the settings of trials as they train."""


class ExperimentBatch(Body):
    """Updates numbered from `first` on. The first batch makes the experiment."""

    key: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    settings: TuneSettings
    process: Name
    first: Annotated[int, Field(ge=1)]
    updates: list[Annotated[TrialUpdate, Field(discriminator="kind")]]
    ending: Literal["finished", "stopped"] | None = None


class Order(Message):
    """What Tune is to do with a trial, and how far the trial's run has come."""

    action: Action
    refusal: str = ""
    process: str = ""
    """Names the trial's actor, for the `AlgorithmRequest` of any further Algorithm there."""
    iteration: int = 0
    env_steps: int = 0
    wall_time: float = 0.0


class ExperimentReceipt(Message):
    stored: int
    """The orders take into account every update up to this number."""
    orders: dict[str, Order]
    """By trial. One that has no order has ended."""
    should_stop: bool
