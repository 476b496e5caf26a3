import django.db.models.deletion
from django.db import migrations, models

import rlweb.web.fields


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0018_job_fast_path"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="owes_changes",
            field=models.BooleanField(default=False, help_text="It has some yet to answer."),
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("by", models.CharField(max_length=150)),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="asked")),
                ("path", models.CharField(max_length=200)),
                (
                    "module",
                    models.CharField(
                        blank=True, help_text="Empty if it is for all.", max_length=500
                    ),
                ),
                ("before", rlweb.web.fields.DataField(null=True)),
                ("after", rlweb.web.fields.DataField(null=True)),
                (
                    "is_built_in",
                    models.BooleanField(default=False, help_text="That job's own spec has it."),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("applied", "Applied"),
                            ("refused", "Refused"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                (
                    "note",
                    models.TextField(
                        blank=True, help_text="Why it was refused, or what it does not reach."
                    ),
                ),
                (
                    "first_iteration",
                    models.PositiveBigIntegerField(help_text="As that job confirmed.", null=True),
                ),
                (
                    "iteration",
                    models.PositiveBigIntegerField(
                        help_text="The first that has it. A later job may go back to an earlier one.",
                        null=True,
                    ),
                ),
                (
                    "env_steps",
                    models.PositiveBigIntegerField(help_text="Before that iteration.", null=True),
                ),
                (
                    "job",
                    models.ForeignKey(
                        help_text="The first job to have it.",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="runs.job",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "ordering": ("pk",),
            },
        ),
    ]
