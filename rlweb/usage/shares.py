"""Turns the seconds that a job has measured into shares of its time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trainer.report.events import ActorUsage, Usage

ACTIVITIES = {
    "stepping": "Stepping",
    "inference": "Inference",
    "other_sampling": "Other sampling",
    "learning": "Learning",
    "replay": "Replay buffer",
    "evaluation": "Evaluation",
    "other": "Other",
    "waiting": "Waiting",
}
SAMPLING = ("stepping", "inference", "other_sampling")

Shares = dict[str, float]
"""A share for each of `ACTIVITIES`. They add up to 1."""


@dataclass(frozen=True)
class Split:
    shares: Shares
    runners: Shares | None = None
    learners: Shares | None = None
    """Where the two work at the same time, each has shares of its own, and `shares` is the mean."""


def in_turn(parts: Mapping[str, float], rest: str = "other") -> Shares:
    """Returns shares that add up to 1. What the parts leave over goes to `rest`."""
    shares = {activity: max(parts.get(activity, 0.0), 0.0) for activity in ACTIVITIES}
    shares[rest] += max(1 - sum(shares.values()), 0)
    total = sum(shares.values())
    return {activity: share / total for activity, share in shares.items()}


def side_by_side(sampling: Mapping[str, float], learning: float, evaluation: float = 0) -> Split:
    """While the main process evaluates, it hands out no work, and both sides stand still."""

    def side(parts: Mapping[str, float]) -> Shares:
        idle = max(1 - sum(parts.values()), 0)
        return in_turn({**parts, "evaluation": min(evaluation, idle)}, rest="waiting")

    runners, learners = side(sampling), side({"learning": learning})
    mean = {activity: (runners[activity] + learners[activity]) / 2 for activity in ACTIVITIES}
    return Split(mean, runners, learners)


def split_of(usage: Usage) -> Split | None:
    """Returns None until the main process, an env runner and a learner have all been timed."""
    main = usage.actors[0]
    own = _mean_shares([main])
    remote = {kind: of_kind(usage.actors, kind) for kind in ("env runner", "learner")}
    if not main.spent or any(
        actors and not any(actor.seconds for actor in actors) for actors in remote.values()
    ):
        return None
    runners, learners = _mean_shares(remote["env runner"]), _mean_shares(remote["learner"])
    sampling = {activity: own[activity] + runners[activity] for activity in SAMPLING}
    learning = own["learning"] + learners["learning"]
    if usage.is_asynchronous:
        return side_by_side(sampling, learning, own["evaluation"])
    # The main process waits for remote actors. What they do meanwhile counts as that work.
    waiting = own["waiting"] - sum(runners[name] for name in SAMPLING) - learners["learning"]
    return Split(in_turn({**own, **sampling, "learning": learning, "waiting": waiting}))


def of_kind(actors: Sequence[ActorUsage], kind: str) -> list[ActorUsage]:
    return [actor for actor in actors if kind_of(actor.role) == kind]


def kind_of(role: str) -> str:
    return role.rstrip("0123456789 ")


def _mean_shares(actors: Sequence[ActorUsage]) -> defaultdict[str, float]:
    shares, timed = defaultdict[str, float](float), [actor for actor in actors if actor.seconds]
    for actor in timed:
        for activity, seconds in actor.spent.items():
            shares[activity] += seconds / actor.seconds / len(timed)
    return shares
