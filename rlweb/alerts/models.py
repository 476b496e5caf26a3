import secrets
import uuid

from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

from rlweb.accounts.models import Project


def new_secret() -> str:
    return secrets.token_hex(32)


class Webhook(models.Model):
    name = models.CharField(max_length=100)
    url = models.CharField(
        "URL",
        max_length=1000,
        # Django's own check refuses a host with no dot, as those in a lab often are.
        validators=[
            RegexValidator(
                r"^https?://[^\s/?#]+\S*\Z", "Give an address that begins with http:// or https://."
            )
        ],
        help_text="It is sent JSON by POST. Slack and Mattermost take it as it is.",
    )
    project = models.ForeignKey(
        Project, models.CASCADE, null=True, blank=True, help_text="Empty for the runs of all."
    )
    secret = models.CharField(
        max_length=200, default=new_secret, help_text="Each request is signed with it."
    )
    on_finished = models.BooleanField("when a run finishes", default=True)
    on_failed = models.BooleanField("when a run fails", default=True)
    on_warning = models.BooleanField("when a run gets a warning", default=True)

    def __str__(self) -> str:
        return self.name


class Delivery(models.Model):
    """A message to a webhook.

    It is stored with the event that it tells of and sent until it is taken, so a restart loses
    none.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    subject = models.CharField(max_length=60, help_text="Each is told once.")
    body = models.TextField()
    created_at = models.DateTimeField("created", auto_now_add=True)
    due_at = models.DateTimeField("next attempt", null=True, default=timezone.now, db_index=True)
    attempts = models.PositiveIntegerField(default=0)
    is_delivered = models.BooleanField("delivered", default=False)
    outcome = models.CharField("last answer", max_length=200, blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = (models.UniqueConstraint(fields=["webhook", "subject"], name="told_once"),)

    def __str__(self) -> str:
        return self.subject
