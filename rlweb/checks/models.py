from django.db import models

from rlweb.accounts.models import Project, User
from rlweb.runs.models import Job, State
from rlweb.web.fields import DataField


class Check(models.Model):
    """What a check, a reading or a setup test has found so far."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    agents = DataField(default=list)
    played = DataField(null=True, help_text="Steps, episodes and steps per second.")
    warnings = DataField(default=list)
    frame = models.TextField(blank=True, help_text="A PNG in base 64.")
    text = models.TextField(blank=True, help_text="A frame in characters.")
    modules = DataField(default=list)
    probes = DataField(default=list, help_text="A setup test's results, by probe and module.")

    def __str__(self) -> str:
        return f"check {self.pk}"

    @property
    def outcome(self) -> str:
        """The job's state, in the word that a page shows."""
        if self.job.state != State.FINISHED:
            return self.job.state
        if self.job.kind == Job.Kind.PROBE:
            outcomes = {result["outcome"] for result in self.probes}
            return next((o for o in ("failed", "unclear", "passed") if o in outcomes), "unclear")
        return "read" if self.job.kind == Job.Kind.READ else "passed"

    @property
    def mark(self) -> str:
        """The state whose shape and colour a page gives to the outcome."""
        return self.outcome if self.outcome in ("failed", "unclear") else self.job.state

    @property
    def is_live(self) -> bool:
        return self.job.is_live
