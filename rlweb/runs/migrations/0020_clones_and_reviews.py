import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_close_the_default_project"),
        ("packages", "0003_known_sources"),
        ("runs", "0019_changes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="cloned_from",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="clones",
                to="runs.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="is_reviewed",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="It has ended, and its alerts are of all of it.",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("is_reviewed", False)), fields=["id"], name="to_review"
            ),
        ),
    ]
