import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import rlweb.runs.models
import rlweb.web.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("packages", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("iteration", models.PositiveBigIntegerField()),
                ("env_steps", models.PositiveBigIntegerField()),
                (
                    "return_mean",
                    models.FloatField(help_text="Null unless it is finite.", null=True),
                ),
                ("progress", rlweb.web.fields.DataField(help_text="The run's, as it then stood.")),
                (
                    "path",
                    models.CharField(
                        help_text="Of a zip, relative to the data folder.", max_length=300
                    ),
                ),
                ("size", models.PositiveBigIntegerField()),
                ("is_pinned", models.BooleanField(default=False, verbose_name="pinned")),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="saved")),
            ],
        ),
        migrations.CreateModel(
            name="Discarded",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "path",
                    models.CharField(help_text="Relative to the data folder.", max_length=300),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Lease",
            fields=[
                ("name", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("holder", models.CharField(max_length=32)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("train", "Train"),
                            ("check", "Check"),
                            ("evaluate", "Evaluate"),
                            ("export", "Export"),
                            ("replay", "Replay"),
                            ("serve", "Serve"),
                        ],
                        default="train",
                        max_length=10,
                    ),
                ),
                (
                    "spec",
                    rlweb.web.fields.DataField(help_text="As it was when the job was queued."),
                ),
                (
                    "options",
                    rlweb.web.fields.DataField(default=dict, help_text="Those of its kind."),
                ),
                (
                    "start_iteration",
                    models.PositiveBigIntegerField(help_text="That checkpoint's.", null=True),
                ),
                (
                    "retry",
                    models.PositiveIntegerField(
                        default=0, help_text="Deaths since someone started the run."
                    ),
                ),
                (
                    "submission_id",
                    models.CharField(
                        default=rlweb.runs.models.new_submission_id, max_length=40, unique=True
                    ),
                ),
                ("token_digest", models.CharField(max_length=64, null=True, unique=True)),
                ("bundles", rlweb.web.fields.DataField()),
                ("strategy", models.CharField(max_length=20)),
                (
                    "outside",
                    rlweb.web.fields.DataField(
                        default=list, help_text="What Ray Data needs beside the bundles."
                    ),
                ),
                (
                    "anyway",
                    models.BooleanField(
                        default=False, help_text="Submitted even if it does not fit."
                    ),
                ),
                (
                    "nodes",
                    rlweb.web.fields.DataField(
                        default=list, help_text="For each bundle: as planned, then as placed."
                    ),
                ),
                ("actors", rlweb.web.fields.DataField(default=list)),
                ("versions", rlweb.web.fields.DataField(default=dict)),
                ("effective_config", rlweb.web.fields.DataField(default=dict)),
                ("layers", rlweb.web.fields.DataField(default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("finished", "Finished"),
                            ("stopped", "Stopped"),
                            ("failed", "Failed"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("traceback", models.TextField(blank=True)),
                (
                    "own_traceback",
                    models.TextField(blank=True, help_text="Its part in the code package."),
                ),
                (
                    "queued_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="A retry keeps its place."
                    ),
                ),
                ("submitted_at", models.DateTimeField(null=True)),
                (
                    "heard_at",
                    models.DateTimeField(help_text="When it last called, roughly.", null=True),
                ),
                (
                    "advanced_at",
                    models.DateTimeField(help_text="When its latest iteration came.", null=True),
                ),
                (
                    "kill_at",
                    models.DateTimeField(
                        help_text="When a stopping job is ended by force.", null=True
                    ),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "owes_checkpoint",
                    models.BooleanField(default=False, help_text="Someone has asked for one."),
                ),
                (
                    "is_paused",
                    models.BooleanField(
                        default=False, help_text="Once it has stopped, queue another."
                    ),
                ),
                (
                    "is_announced",
                    models.BooleanField(default=False, help_text="Webhooks know of its end."),
                ),
                ("events_stored", models.PositiveBigIntegerField(default=0)),
                (
                    "superseded_after",
                    models.PositiveBigIntegerField(
                        help_text="The iteration at which the run's next job starts.", null=True
                    ),
                ),
                (
                    "snapshot",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="packages.snapshot",
                    ),
                ),
                (
                    "start_checkpoint",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="started_jobs",
                        to="runs.checkpoint",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="checkpoints",
                to="runs.job",
            ),
        ),
        migrations.CreateModel(
            name="LogChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="log_chunks",
                        to="runs.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("launched", "Launched"),
                            ("imported", "Imported"),
                            ("reported", "Reported"),
                        ],
                        default="launched",
                        max_length=10,
                    ),
                ),
                ("name", models.CharField(max_length=120)),
                ("spec", rlweb.web.fields.DataField()),
                ("algorithm", models.CharField(max_length=20)),
                ("env", models.CharField(max_length=200, verbose_name="environment")),
                ("seed", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                (
                    "alerts",
                    rlweb.web.fields.DataField(
                        default=list, help_text="What is amiss, as last reviewed."
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("finished", "Finished"),
                            ("stopped", "Stopped"),
                            ("failed", "Failed"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("iteration", models.PositiveBigIntegerField(default=0)),
                ("env_steps", models.PositiveBigIntegerField(default=0)),
                ("wall_time", models.FloatField(default=0)),
                ("episode_count", models.PositiveBigIntegerField(default=0)),
                ("episodes_lost", models.PositiveBigIntegerField(default=0)),
                ("runner_restarts", models.PositiveBigIntegerField(default=0)),
                ("return_mean", models.FloatField(null=True)),
                ("best_return", models.FloatField(null=True)),
                ("sparkline", rlweb.web.fields.DataField(default=list)),
                ("sparkline_stride", models.PositiveBigIntegerField(default=1)),
                (
                    "forked_from",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="forks",
                        to="runs.checkpoint",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="runs",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="accounts.project",
                    ),
                ),
                (
                    "snapshot",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="packages.snapshot",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="run",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="jobs",
                to="runs.run",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["is_announced"], name="runs_job_is_anno_b7a6c4_idx"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("kind", "train"), ("state__in", ["queued", "starting", "running", "stopping"])
                ),
                fields=("run",),
                name="one_live_training_job",
            ),
        ),
    ]
