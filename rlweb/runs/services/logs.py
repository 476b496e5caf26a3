"""Stores a job's log. Of a long one, the head and the tail are kept."""

from rlweb.runs.models import Job, LogChunk
from trainer.report.log import HEAD_CHARACTERS

TAIL_CHARACTERS = 5_000_000
LEFT_OUT = "\n[The middle of this log is left out here. Its head and its tail are kept.]\n"


def append(job: Job, text: str) -> None:
    """Adds text to a job's log.

    The middle is dropped as the log grows, so that the tail is there however the job ends.
    """
    chunks = LogChunk.objects.filter(job=job).order_by("start", "pk")
    last = chunks.last()
    start = last.start + len(last.text) if last else 0
    LogChunk.objects.create(job=job, start=start, text=text)
    if start - TAIL_CHARACTERS <= HEAD_CHARACTERS:
        return
    past_head = chunks.filter(start__gte=HEAD_CHARACTERS)
    # The last of these reaches into the tail, and the first stays to mark the gap.
    early = list(past_head.filter(start__lte=start - TAIL_CHARACTERS).values_list("pk", "start"))
    if len(early) > 1:
        (marker, marker_start), (_, tail_start) = early[0], early[-1]
        chunks.filter(start__gt=marker_start, start__lt=tail_start).delete()
        chunks.filter(pk=marker).update(text=LEFT_OUT)
