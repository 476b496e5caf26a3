from functools import cached_property

from django.db import models
from django.urls import reverse

from rlweb.runs.models import Job, Run
from rlweb.web.fields import DataField
from rlweb.web.returns import Returning


class Episode(Returning):
    run = models.ForeignKey(Run, models.CASCADE, related_name="episodes", db_index=False)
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
            *(
                models.Index(fields=["run", *field, "id"])
                for field in ([], ["stored_return"], ["length"], ["evaluation"], ["truncated"])
            ),
        )

    def __str__(self) -> str:
        return f"episode {self.number}"

    def get_absolute_url(self) -> str:
        return reverse("episode", args=[self.pk])

    @property
    def is_superseded(self) -> bool:
        return self.job.is_superseded_at(self.iteration)

    @cached_property
    def infos_by_part(self) -> dict[int, dict[str, float]]:
        found: dict[int, dict[str, float]] = {}
        for number in self.infos.all():
            found.setdefault(number.part_id, {})[number.name] = number.value
        return found


class AgentEpisode(Returning):
    """One agent's part in an episode."""

    # Deleted through `run`. A cascade from Episode would make Django load every episode first.
    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    episode = models.ForeignKey(Episode, models.DO_NOTHING, related_name="agents")
    agent = models.CharField(max_length=500)
    module = models.CharField(max_length=500)
    steps = models.PositiveBigIntegerField()
    joined = models.PositiveBigIntegerField(null=True, help_text="At this step of the episode.")
    left = models.PositiveBigIntegerField(null=True)

    class Meta:
        ordering = ("pk",)
        indexes = (models.Index(fields=["run", "module"]), models.Index(fields=["run", "agent"]))

    def __str__(self) -> str:
        return f"{self.agent} played by {self.module}"

    @property
    def info(self) -> dict[str, float]:
        return self.episode.infos_by_part.get(self.pk, {})


class InfoValue(models.Model):
    """A number in an agent's last info."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    episode = models.ForeignKey(Episode, models.DO_NOTHING, related_name="infos")
    part = models.ForeignKey(
        AgentEpisode, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False
    )
    name = models.CharField(max_length=500)
    value = models.FloatField()

    class Meta:
        ordering = ("pk",)
        indexes = (models.Index(fields=["run", "name", "value"]),)

    def __str__(self) -> str:
        return self.name


class Game(models.Model):
    """Two modules that met in an episode. Unless they are one, there is a row from each side."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    episode = models.ForeignKey(Episode, models.DO_NOTHING, related_name="games")
    module = models.CharField(max_length=500)
    opponent = models.CharField(max_length=500)
    outcome = models.SmallIntegerField(help_text="For the module: 1, 0 or -1.")

    class Meta:
        indexes = (models.Index(fields=["run", "module", "opponent", "outcome"]),)

    def __str__(self) -> str:
        return f"{self.module} against {self.opponent}"


class Total(models.Model):
    """The tally of a job's episodes in `span` iterations, kept up at ingest. See totals.py."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="totals", db_index=False)
    span = models.PositiveBigIntegerField()
    start = models.PositiveBigIntegerField(help_text="Its first iteration, a multiple of the span.")
    evaluation = models.BooleanField()
    tally = DataField()

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["job", "span", "start", "evaluation"], name="one_total_each"
            ),
        )

    def __str__(self) -> str:
        return f"{self.span} iterations from {self.start}"
