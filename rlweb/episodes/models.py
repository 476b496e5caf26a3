from django.db import models

from rlweb.runs.models import Job, Run
from rlweb.web.returns import Returning


class Episode(Returning):
    run = models.ForeignKey(Run, models.CASCADE, related_name="episodes")
    job = models.ForeignKey(Job, models.CASCADE, related_name="episodes")
    number = models.PositiveBigIntegerField(help_text="From 1 within its run, as they ended.")
    iteration = models.PositiveBigIntegerField()
    env_steps = models.PositiveBigIntegerField()
    length = models.PositiveBigIntegerField()
    evaluation = models.BooleanField()
    truncated = models.BooleanField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["job", "number"], name="one_episode_each"),)
        indexes = (
            models.Index(fields=["run", "number"]),
            models.Index(fields=["run", "stored_return"]),
        )

    def __str__(self) -> str:
        return f"episode {self.number}"

    @property
    def is_superseded(self) -> bool:
        return self.job.is_superseded_at(self.iteration)


class AgentEpisode(Returning):
    """One agent's part in an episode."""

    # Deleted through `run`. A cascade from Episode would make Django load every episode first.
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    episode = models.ForeignKey(Episode, models.DO_NOTHING, related_name="agents")
    agent = models.CharField(max_length=500)
    module = models.CharField(max_length=500)
    steps = models.PositiveBigIntegerField()

    class Meta:
        ordering = ("pk",)

    def __str__(self) -> str:
        return f"{self.agent} played by {self.module}"


class Pairing(models.Model):
    """How often a module played an agent in one iteration, totalled at ingest."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="pairings")
    iteration = models.PositiveBigIntegerField()
    evaluation = models.BooleanField()
    agent = models.CharField(max_length=500)
    module = models.CharField(max_length=500)
    episodes = models.PositiveBigIntegerField(default=0)
    steps = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.agent} played by {self.module}"
