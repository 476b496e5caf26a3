import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Episode",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stored_return", models.FloatField(null=True)),
                (
                    "number",
                    models.PositiveBigIntegerField(
                        help_text="From 1 within its run, as they ended."
                    ),
                ),
                ("iteration", models.PositiveBigIntegerField()),
                ("env_steps", models.PositiveBigIntegerField()),
                ("length", models.PositiveBigIntegerField()),
                ("evaluation", models.BooleanField()),
                ("truncated", models.BooleanField()),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="episodes",
                        to="runs.job",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="episodes",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AgentEpisode",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stored_return", models.FloatField(null=True)),
                ("agent", models.CharField(max_length=500)),
                ("module", models.CharField(max_length=500)),
                ("steps", models.PositiveBigIntegerField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs.run"
                    ),
                ),
                (
                    "episode",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="agents",
                        to="episodes.episode",
                    ),
                ),
            ],
            options={
                "ordering": ("pk",),
            },
        ),
        migrations.CreateModel(
            name="Pairing",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("iteration", models.PositiveBigIntegerField()),
                ("evaluation", models.BooleanField()),
                ("agent", models.CharField(max_length=500)),
                ("module", models.CharField(max_length=500)),
                ("episodes", models.PositiveBigIntegerField(default=0)),
                ("steps", models.PositiveBigIntegerField(default=0)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pairings",
                        to="runs.job",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="episode",
            index=models.Index(fields=["run", "number"], name="episodes_ep_run_id_5d3a7f_idx"),
        ),
        migrations.AddIndex(
            model_name="episode",
            index=models.Index(
                fields=["run", "stored_return"], name="episodes_ep_run_id_3cbf45_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="episode",
            constraint=models.UniqueConstraint(fields=("job", "number"), name="one_episode_each"),
        ),
    ]
