from django.db import migrations, models

import rlweb.web.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                (
                    "part",
                    models.CharField(
                        choices=[("worker", "Worker"), ("ray", "Ray")],
                        max_length=20,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("seen_at", models.DateTimeField(null=True)),
                (
                    "down_since",
                    models.DateTimeField(help_text="When it was first asked in vain.", null=True),
                ),
                ("nodes", rlweb.web.fields.DataField(default=list)),
                ("others", rlweb.web.fields.DataField(default=list)),
                ("others_seen_at", models.DateTimeField(null=True)),
            ],
        ),
    ]
