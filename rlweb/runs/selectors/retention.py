"""Which of a run's checkpoints are kept, and why."""

from dataclasses import dataclass

from django.db.models import F

from rlweb.runs.models import LIVE, Checkpoint, Job, Run
from rlweb.runs.selectors import scores
from rlweb.runs.selectors.checkpoints import checkpoints_of_run

_UNRANKED_FOR_EACH_BEST = 10
"""Where no score tells which checkpoints are good, more are kept for people to choose from."""


@dataclass(frozen=True)
class Standing:
    checkpoint: Checkpoint
    is_latest: bool
    score: scores.Score
    rank: int | None
    """By score, from 1. One that is superseded, or has no score of a full window, has none."""
    is_in_spread: bool
    """While none can be ranked, some that are spread over the run are kept."""
    forks: list[Run]
    uses: list[Job]
    """Its evaluations and exports, and any other job that needs it and has not ended."""

    def is_needed(self, best: int) -> bool:
        is_among_best = self.rank is not None and self.rank <= best
        is_used = bool(self.forks or self.uses)
        return self.is_latest or self.checkpoint.is_pinned or is_used or is_among_best

    def is_kept(self, best: int) -> bool:
        # Nothing newer ever takes the place of a superseded one, which may be the best of all.
        return self.is_needed(best) or self.is_in_spread or self.checkpoint.is_superseded


def standings_of(run: Run) -> list[Standing]:
    saved = list(checkpoints_of_run(run))
    current = [each for each in saved if not each.is_superseded]
    policy = run.parsed_spec.checkpoints
    metric = scores.ranking_metric(run)
    scored = {each: scores.score_at(each, run, metric) for each in saved}
    full = (checkpoint for checkpoint in current if not scored[checkpoint].window)
    values = {each: value for each in full if (value := scored[each].value) is not None}
    ranked = sorted(values, key=values.__getitem__, reverse=policy.better == "higher")
    ranks = {each.pk: rank for rank, each in enumerate(ranked, start=1)}
    spread: set[Checkpoint] = set()
    if current and not ranked:
        earlier = (checkpoint for checkpoint in current[1:] if not checkpoint.is_pinned)
        unjudged = [each for each in earlier if metric is None or scored[each].window]
        count = policy.keep_best * (1 if metric else _UNRANKED_FOR_EACH_BEST)
        spread = _spread(unjudged[::-1], count, current[0].iteration)
    # A deleted fork needs its start for as long as it can be restored.
    forks = list(
        Run.with_deleted.filter(forked_from__job__run=run).only("name", "forked_from", "is_deleted")
    )
    started = Job.objects.filter(start_checkpoint__job__run=run)
    uses = [
        job
        for job in started.only("kind", "state", "start_checkpoint")
        if job.is_live or job.declaration.keeps_checkpoint
    ]
    lent = Job.objects.filter(borrowed__job__run=run, state__in=LIVE).annotate(lender=F("borrowed"))
    borrowers = list(lent.only("kind", "state"))
    return [
        Standing(
            each,
            current[:1] == [each],
            scored[each],
            ranks.get(each.pk),
            each in spread,
            [fork for fork in forks if fork.forked_from_id == each.pk],
            [job for job in uses if job.start_checkpoint_id == each.pk]
            + [job for job in borrowers if job.lender == each.pk],
        )
        for each in saved
    ]


def _spread(oldest_first: list[Checkpoint], count: int, last_iteration: int) -> set[Checkpoint]:
    """Drops whichever leaves the smallest gap, until no more than `count` remain."""
    kept = list(oldest_first)
    while len(kept) > count:
        marks = [0, *(checkpoint.iteration for checkpoint in kept), last_iteration]
        gaps = [after - before for before, after in zip(marks, marks[2:], strict=False)]
        del kept[gaps.index(min(gaps))]
    return set(kept)
