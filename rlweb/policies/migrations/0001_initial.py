import django.db.models.deletion
from django.db import migrations, models

import rlweb.web.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="OnnxModel",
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
                ("size", models.PositiveBigIntegerField()),
                ("description", rlweb.web.fields.DataField(help_text="Of its inputs and outputs.")),
                (
                    "observations",
                    models.PositiveBigIntegerField(help_text="How many ONNX Runtime was tried on."),
                ),
                (
                    "differing",
                    models.PositiveBigIntegerField(
                        help_text="On how many it chose another action."
                    ),
                ),
                ("largest_difference", models.FloatField(help_text="Between continuous actions.")),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="model",
                        to="runs.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Outcome",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seed", models.PositiveBigIntegerField()),
                ("stored_return", models.FloatField(null=True)),
                ("length", models.PositiveBigIntegerField()),
                ("truncated", models.BooleanField()),
                (
                    "agents",
                    rlweb.web.fields.DataField(help_text="Each with its module, return and steps."),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="outcomes",
                        to="runs.job",
                    ),
                ),
            ],
            options={
                "ordering": ("seed",),
            },
        ),
    ]
