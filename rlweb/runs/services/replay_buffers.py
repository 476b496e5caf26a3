"""A run's replay buffer: one file, which is kept with its latest checkpoint."""

from rlweb.runs.models import Checkpoint, Run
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
    """Gives a checkpoint this buffer, and discards any other that it had."""
    if checkpoint.buffer_path not in ("", path):
        files.discard(checkpoint.buffer_path)
    checkpoint.buffer_path, checkpoint.buffer_size = path, size
    checkpoint.save(update_fields=["buffer_path", "buffer_size"])
