import django.core.validators
from django.db import migrations, models

import rlweb.web.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="DataSet",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="What a spec gives as offline_data.input_.",
                        max_length=100,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^\\w[\\w./-]*\\Z", "Use letters, digits, and _ . / or -."
                            )
                        ],
                    ),
                ),
                (
                    "path",
                    models.CharField(
                        help_text="A Parquet file, or a folder of them, at this path on every node of the cluster. A relative path is within the data folder.",
                        max_length=1000,
                    ),
                ),
                ("columns", rlweb.web.fields.DataField(default=dict, editable=False)),
                ("rows", models.PositiveBigIntegerField(default=0, editable=False)),
            ],
        ),
    ]
