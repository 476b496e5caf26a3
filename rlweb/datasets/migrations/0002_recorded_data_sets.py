import django.db.models.deletion
from django.db import migrations, models

import rlweb.web.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_close_the_default_project"),
        ("library", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="dataset",
            name="project",
            field=models.ForeignKey(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="datasets",
                to="accounts.project",
            ),
        ),
        migrations.AddField(
            model_name="dataset",
            name="recording",
            field=rlweb.web.fields.DataField(
                default=dict,
                editable=False,
                help_text="Where it came from, and what its job told of it.",
            ),
        ),
    ]
