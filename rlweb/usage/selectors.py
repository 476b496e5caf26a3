import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from rlweb.cluster import selectors as cluster
from rlweb.cluster.placement import total
from rlweb.runs.models import ON_CLUSTER, Job, Run
from rlweb.usage import timers
from rlweb.usage.actors import ActorUse, RunUse, actors_of, use_now
from rlweb.usage.advice import Advice, Facts, advise
from rlweb.usage.models import JobUsage
from rlweb.usage.settings import Settings
from rlweb.usage.shares import Split, split_of
from trainer.report.events import Usage


@dataclass(frozen=True)
class RunUsage:
    source: str | None = None
    """`measured` by the job, or estimated from RLlib's `timers`. It is None with no split."""
    seconds: float | None = None
    """For how long the job has measured."""
    split: Split | None = None
    actors: list[ActorUse] = field(default_factory=list)
    advice: Advice | None = None

    def to_data(self) -> dict[str, Any]:
        split = asdict(self.split) if self.split else dict.fromkeys(Split.__annotations__)
        return {
            "source": self.source,
            "seconds": self.seconds,
            **split,
            "actors": [asdict(actor) for actor in self.actors],
            "advice": self.advice._asdict() if self.advice else None,
        }


def usage_of(run: Run) -> RunUsage:
    """Describes the latest of the run's jobs that has been measured, or else estimates."""
    stored = JobUsage.objects.filter(job__run=run).select_related("job").order_by("job").last()
    usage = Usage(**stored.event) if stored else None
    actors = actors_of(stored.job, usage) if stored and usage else []
    settings = Settings(run)
    if stored and usage and (split := split_of(usage)):
        main, job = usage.actors[0], stored.job
        between = main.spent.get("between", 0) / main.seconds
        facts = Facts(split, settings, actors, True, between, **_about(run, job))
        return RunUsage("measured", main.seconds, split, actors, advise(facts))
    if run.job and (split := timers.estimate(run, settings)):
        facts = Facts(split, settings, actors, False, **_about(run, run.job))
        return RunUsage("timers", None, split, actors, advise(facts))
    return RunUsage(actors=actors)


def _about(run: Run, job: Job) -> dict[str, Any]:
    """Returns the fields of `Facts` that come from the run and its cluster."""
    pace = {"step_seconds": run.wall_time / run.env_steps if run.env_steps else None}
    if not run.is_launched:
        return pace
    reserved = total(bundle.resources for bundle in job.demand.everything)
    there = total(node.resources for node in cluster.nodes())
    shapes = (shape for layers in job.layers.values() for shape in layers.values())
    return pace | {
        "is_script": job.parent_id is not None,
        "parameters": sum(map(math.prod, shapes)),
        "spare": {name: amount - reserved.get(name, 0) for name, amount in there.items()},
    }


def use_by_run(runs: Iterable[int | None]) -> dict[int, RunUse]:
    """Returns what those of these runs that are training have lately used."""
    stored = JobUsage.objects.filter(job__state__in=ON_CLUSTER, job__run__in=set(runs) - {None})
    return {
        run: use_now(Usage(**event).actors)
        for run, event in stored.values_list("job__run", "event")
    }
