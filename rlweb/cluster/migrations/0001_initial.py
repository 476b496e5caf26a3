from django.db import migrations, models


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
                ("nodes", models.JSONField(default=list)),
                ("others", models.JSONField(default=list)),
                ("others_seen_at", models.DateTimeField(null=True)),
            ],
        ),
    ]
