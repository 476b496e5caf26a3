"""Which of a run's checkpoints are kept, and why."""

from collections import defaultdict
from dataclasses import dataclass

from django.db.models import F

from rlweb.runs.models import LIVE, Checkpoint, Job, Run
from rlweb.runs.selectors import scores
from rlweb.runs.selectors.checkpoints import checkpoints_of_run

_UNRANKED_FOR_EACH_BEST = 10
"""With no metric to rank by, this many times `keep_best` are kept for people to choose from."""


@dataclass(frozen=True)
class Standing:
    """A checkpoint, with all that decides whether it is kept."""

    checkpoint: Checkpoint
    is_latest: bool
    score: scores.Score
    rank: int | None
    """Its place by score, from 1. It is None if superseded, or scored on too few episodes."""
    is_in_spread: bool
    """Whether it is one of those kept, evenly over the run, while none can be ranked."""
    forks: list[Run]
    uses: list[Job]
    """Its evaluations and exports, and any other job that needs it and has not ended."""

    def is_needed(self, best: int) -> bool:
        """Returns whether it is the latest, pinned, in use, or among the `best` highest ranks."""
        is_among_best = self.rank is not None and self.rank <= best
        is_used = bool(self.forks or self.uses)
        return self.is_latest or self.checkpoint.is_pinned or is_used or is_among_best

    def is_kept(self, best: int) -> bool:
        """Returns whether it stays when a newer checkpoint is saved."""
        # Nothing newer ever takes the place of a superseded one, which may be the best of all.
        return self.is_needed(best) or self.is_in_spread or self.checkpoint.is_superseded


def standings_of(run: Run) -> list[Standing]:
    """Returns the standing of each of a run's checkpoints, newest first."""
    saved = list(checkpoints_of_run(run))
    current = [checkpoint for checkpoint in saved if not checkpoint.is_superseded]
    policy = run.parsed_spec.checkpoints
    metric = scores.ranking_metric(run)
    score_of = {checkpoint: scores.score_at(checkpoint, run, metric) for checkpoint in saved}
    ranks = _ranks(current, score_of, higher_is_better=policy.better == "higher")
    spread: set[Checkpoint] = set()
    if current and not ranks:
        latest, *earlier = current
        candidates = [
            checkpoint
            for checkpoint in reversed(earlier)
            if not checkpoint.is_pinned and (metric is None or score_of[checkpoint].window)
        ]
        count = policy.keep_best if metric else policy.keep_best * _UNRANKED_FOR_EACH_BEST
        spread = _evenly_spread(candidates, count, latest.iteration)
    forks = _forks_by_checkpoint(run)
    jobs = _jobs_by_checkpoint(run)
    return [
        Standing(
            checkpoint=checkpoint,
            is_latest=checkpoint in current[:1],
            score=score_of[checkpoint],
            rank=ranks.get(checkpoint),
            is_in_spread=checkpoint in spread,
            forks=forks[checkpoint.pk],
            uses=jobs[checkpoint.pk],
        )
        for checkpoint in saved
    ]


def _ranks(
    checkpoints: list[Checkpoint],
    score_of: dict[Checkpoint, scores.Score],
    *,
    higher_is_better: bool,
) -> dict[Checkpoint, int]:
    """Ranks, from 1, the checkpoints whose score is a mean over a full window of episodes."""
    values = {}
    for checkpoint in checkpoints:
        score = score_of[checkpoint]
        if score.value is not None and not score.window:
            values[checkpoint] = score.value
    best_first = sorted(values, key=values.__getitem__, reverse=higher_is_better)
    return {checkpoint: rank for rank, checkpoint in enumerate(best_first, start=1)}


def _forks_by_checkpoint(run: Run) -> defaultdict[int | None, list[Run]]:
    """Returns the forks by their checkpoint's id. A deleted one counts: it may be restored."""
    forks = Run.with_deleted.filter(forked_from__job__run=run)
    by_checkpoint = defaultdict(list)
    for fork in forks.only("name", "forked_from", "is_deleted"):
        by_checkpoint[fork.forked_from_id].append(fork)
    return by_checkpoint


def _jobs_by_checkpoint(run: Run) -> defaultdict[int | None, list[Job]]:
    """Returns, by a checkpoint's id, the jobs that it must be kept for."""
    by_checkpoint = defaultdict(list)
    started = Job.objects.filter(start_checkpoint__job__run=run)
    for job in started.only("kind", "state", "start_checkpoint"):
        if job.is_live or job.declaration.keeps_checkpoint:
            by_checkpoint[job.start_checkpoint_id].append(job)
    warm_started = Job.objects.filter(warm_start_checkpoints__job__run=run, state__in=LIVE)
    for job in warm_started.annotate(source_id=F("warm_start_checkpoints")).only("kind", "state"):
        by_checkpoint[job.source_id].append(job)
    return by_checkpoint


def _evenly_spread(
    oldest_first: list[Checkpoint], count: int, last_iteration: int
) -> set[Checkpoint]:
    """Returns at most `count` checkpoints, by dropping whichever leaves the smallest gap."""
    kept = list(oldest_first)
    while len(kept) > count:
        marks = [0, *(checkpoint.iteration for checkpoint in kept), last_iteration]
        gaps = [after - before for before, after in zip(marks, marks[2:], strict=False)]
        del kept[gaps.index(min(gaps))]
    return set(kept)
