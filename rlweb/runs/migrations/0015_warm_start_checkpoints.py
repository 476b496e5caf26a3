from django.db import migrations, models


class Migration(migrations.Migration):
    """Renames a field in Python only. Its table keeps its name."""

    dependencies = [
        ("runs", "0014_job_kind_choices"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("job", "borrowed", "warm_start_checkpoints"),
                migrations.AlterField(
                    model_name="job",
                    name="warm_start_checkpoints",
                    field=models.ManyToManyField(
                        db_table="runs_job_borrowed",
                        help_text="Its modules' first weights are in them.",
                        related_name="warm_started_jobs",
                        to="runs.checkpoint",
                    ),
                ),
            ]
        ),
    ]
