import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import rlweb.alerts.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Webhook",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "url",
                    models.CharField(
                        help_text="It is sent JSON by POST. Slack and Mattermost take it as it is.",
                        max_length=1000,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^https?://[^\\s/?#]+\\S*\\Z",
                                "Give an address that begins with http:// or https://.",
                            )
                        ],
                        verbose_name="URL",
                    ),
                ),
                (
                    "secret",
                    models.CharField(
                        default=rlweb.alerts.models.new_secret,
                        help_text="Each request is signed with it.",
                        max_length=200,
                    ),
                ),
                (
                    "on_finished",
                    models.BooleanField(default=True, verbose_name="when a run finishes"),
                ),
                ("on_failed", models.BooleanField(default=True, verbose_name="when a run fails")),
                (
                    "on_warning",
                    models.BooleanField(default=True, verbose_name="when a run gets a warning"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("subject", models.CharField(help_text="Each is told once.", max_length=60)),
                ("body", models.TextField()),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                (
                    "due_at",
                    models.DateTimeField(
                        db_index=True,
                        default=django.utils.timezone.now,
                        null=True,
                        verbose_name="next attempt",
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("is_delivered", models.BooleanField(default=False, verbose_name="delivered")),
                (
                    "outcome",
                    models.CharField(blank=True, max_length=200, verbose_name="last answer"),
                ),
                (
                    "webhook",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="alerts.webhook",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "constraints": [
                    models.UniqueConstraint(fields=("webhook", "subject"), name="told_once")
                ],
            },
        ),
    ]
