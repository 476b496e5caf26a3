import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import rlweb.web.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Package",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=80, unique=True)),
                (
                    "folder",
                    models.CharField(
                        blank=True,
                        help_text="A folder on the server, of which a snapshot is taken at each launch.",
                        max_length=1000,
                    ),
                ),
            ],
            options={
                "permissions": (("bring_code", "Can bring code, which then runs on the cluster"),),
            },
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                (
                    "files",
                    rlweb.web.fields.DataField(
                        help_text="By path: the digest of its content, and its size."
                    ),
                ),
                ("file_count", models.PositiveIntegerField()),
                ("size", models.PositiveBigIntegerField()),
                ("left_out", rlweb.web.fields.DataField(help_text="By path, the reason.")),
                ("commit", models.CharField(blank=True, max_length=64)),
                (
                    "is_modified",
                    models.BooleanField(
                        default=False, help_text="Its files differ from the commit."
                    ),
                ),
                (
                    "brought_at",
                    models.DateTimeField(
                        help_text="The last time. This decides which is the latest."
                    ),
                ),
                (
                    "brought_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "package",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="snapshots",
                        to="packages.package",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="KnownEnvironment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64, unique=True)),
                ("agents", rlweb.web.fields.DataField()),
                (
                    "snapshot",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="packages.snapshot",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="snapshot",
            constraint=models.UniqueConstraint(
                fields=("package", "digest"), name="one_snapshot_per_content"
            ),
        ),
    ]
