"""What each of a job's actors uses, beside what is reserved for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlweb.runs.models import Job
from rlweb.usage.shares import SAMPLING, kind_of
from trainer.report.events import ActorUsage, Usage


@dataclass(frozen=True)
class ActorUse:
    role: str
    node: str
    is_up: bool
    restarts: int
    busy: float | None
    """The share of its time in which it samples or learns, if it is there to do that."""
    reserved: dict[str, float]
    cpus: float | None
    starved: float | None
    memory_mb: float | None
    peak_memory_mb: float | None
    gpus: float | None
    gpu_memory_mb: float | None
    is_gpu_shared: bool

    @property
    def kind(self) -> str:
        return kind_of(self.role)


@dataclass(frozen=True)
class RunUse:
    """What all of a run's actors used between their last two readings."""

    cpus: float
    memory_mb: float
    gpus: float | None
    gpu_memory_mb: float | None
    is_gpu_shared: bool


def actors_of(job: Job, usage: Usage) -> list[ActorUse]:
    # What an actor holds comes first: aggregators take a part of their learner's bundle.
    reserved = {bundle["role"]: bundle["resources"] for bundle in job.bundles}
    reserved |= {actor["role"]: actor["resources"] for actor in job.actors if actor["resources"]}
    copied = ActorUse.__annotations__.keys() & ActorUsage.model_fields.keys()
    return [
        ActorUse(
            busy=_busy(actor, usage),
            reserved=reserved.get(actor.role, {}),
            **actor.model_dump(include=copied),
        )
        for actor in usage.actors
    ]


def _busy(actor: ActorUsage, usage: Usage) -> float | None:
    main, kind = usage.actors[0], kind_of(actor.role)
    if kind == "learner":
        actor = actor if actor.spent else main  # The main process times the updates it waits for.
        work = actor.spent.get("learning")
    elif kind == "env runner" and actor.spent:
        work = sum(actor.spent.get(activity, 0) for activity in SAMPLING)
    else:
        return None
    return min(work / actor.seconds, 1) if work is not None and actor.seconds else None


def use_now(actors: Sequence[ActorUsage]) -> RunUse:
    up = [actor for actor in actors if actor.is_up]
    on_gpus = [actor for actor in up if actor.gpus_now is not None]
    return RunUse(
        cpus=sum(actor.cpus_now or 0 for actor in up),
        memory_mb=sum(actor.memory_mb or 0 for actor in up),
        gpus=sum(actor.gpus_now or 0 for actor in on_gpus) if on_gpus else None,
        gpu_memory_mb=sum(actor.gpu_memory_mb or 0 for actor in on_gpus) if on_gpus else None,
        is_gpu_shared=any(actor.is_gpu_shared for actor in on_gpus),
    )
