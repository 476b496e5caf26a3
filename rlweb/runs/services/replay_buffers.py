"""A run's replay buffer: one file, which is kept with its latest checkpoint."""

from rlweb.artifacts.store import store
from rlweb.runs.models import Checkpoint, Job, Run
from rlweb.runs.services import files


def pass_on(run: Run, latest: Checkpoint) -> None:
    """Moves the buffer to a new checkpoint, where it serves until a newer one has arrived."""
    holders = Checkpoint.objects.filter(job__run=run).exclude(buffer_path="")
    for holder in holders.select_related("job"):
        if holder.is_superseded:  # The run has gone back to before those steps.
            files.discard(holder.buffer_path)
        else:
            attach(latest, holder.buffer_path, holder.buffer_size)
        holders.filter(pk=holder.pk).update(buffer_path="", buffer_size=0)


def attach(checkpoint: Checkpoint, path: str, size: int) -> None:
    """It takes the place of any buffer that the checkpoint had."""
    if checkpoint.buffer_path not in ("", path):
        files.discard(checkpoint.buffer_path)
    checkpoint.buffer_path, checkpoint.buffer_size = path, size
    checkpoint.save(update_fields=["buffer_path", "buffer_size"])


def size_for(job: Job) -> int:
    """Returns the bytes of the buffer that the job starts with, or 0.

    A fork starts with none, since its environment, its rewards or its kind of buffer may differ.
    """
    start = job.start_checkpoint
    if start is None or job.kind != Job.Kind.TRAIN or start.job.run_id != job.run_id:
        return 0
    return start.buffer_size if start.buffer_path and store().exists(start.buffer_path) else 0
