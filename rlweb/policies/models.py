from django.db import models

from rlweb.datasets.models import DataSet
from rlweb.runs.models import Job
from rlweb.web.fields import DataField
from rlweb.web.returns import Returning


class Outcome(Returning):
    """One episode of an evaluation. It is no part of the run's own ledger."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="outcomes")
    seed = models.PositiveBigIntegerField()
    length = models.PositiveBigIntegerField()
    truncated = models.BooleanField()
    agents = DataField(help_text="Each with its module, return and steps.")
    game = models.CharField(
        max_length=64,
        blank=True,
        help_text="Alike for copies of a game. Empty unless teams met, with no random module.",
    )

    class Meta:
        ordering = ("seed",)

    def __str__(self) -> str:
        return f"the episode of seed {self.seed}"


class OnnxModel(models.Model):
    job = models.OneToOneField(Job, models.CASCADE, related_name="model")
    path = models.CharField(max_length=300, help_text="Relative to the data folder.")
    size = models.PositiveBigIntegerField()
    description = DataField(help_text="Of its inputs and outputs.")
    observations = models.PositiveBigIntegerField(help_text="How many ONNX Runtime was tried on.")
    differing = models.PositiveBigIntegerField(help_text="On how many it chose another action.")
    largest_difference = models.FloatField(help_text="Between continuous actions.")

    def __str__(self) -> str:
        return f"{self.stem}.onnx"

    @property
    def stem(self) -> str:
        return f"policy-{self.job_id}"


class Recorded(models.Model):
    """Ties a data set to the job that recorded it. Either may be deleted without the other."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="recorded")
    dataset = models.OneToOneField(DataSet, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return str(self.dataset)


class Replay(Returning):
    """A recorded episode. It outlives the checkpoint that played it."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="replays")
    seed = models.PositiveBigIntegerField()
    length = models.PositiveBigIntegerField()
    agents = DataField(help_text="Each with its module, return and steps.")
    trace = models.CharField(max_length=300, help_text="Relative to the data folder.")
    video = models.CharField(max_length=300, blank=True)
    note = models.TextField(blank=True, help_text="Why there is no video, or why it ends early.")

    class Meta:
        ordering = ("seed",)

    def __str__(self) -> str:
        return f"replay {self.pk}"

    @property
    def chosen_modules(self) -> str:
        """The modules that were chosen for it, as a clause such as " main as player_1,"."""
        chosen = self.job.options.get("modules", {})
        return "".join(f" {module} as {agents}," for agents, module in chosen.items())
