import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import rlweb.web.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Check",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agents", rlweb.web.fields.DataField(default=list)),
                (
                    "played",
                    rlweb.web.fields.DataField(
                        help_text="Steps, episodes and steps per second.", null=True
                    ),
                ),
                ("warnings", rlweb.web.fields.DataField(default=list)),
                ("frame", models.TextField(blank=True, help_text="A PNG in base 64.")),
                ("text", models.TextField(blank=True, help_text="A frame in characters.")),
                ("modules", rlweb.web.fields.DataField(default=list)),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs.job"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
    ]
