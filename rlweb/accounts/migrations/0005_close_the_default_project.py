from typing import Any

from django.db import migrations


def close_it(apps: Any, editor: Any) -> None:
    """Gives by name all that people and projects had through Default's being open."""
    projects = apps.get_model("accounts", "Project").objects
    default = projects.filter(is_default=True, everyone="member").first()
    if default is None:
        return
    users = apps.get_model("accounts", "User").objects.filter(is_superuser=False)
    for user in users.exclude(memberships__project=default):
        default.memberships.create(user=user, role="member")
    for project in projects.exclude(pk=default.pk):
        project.sources.add(default)
    projects.filter(pk=default.pk).update(everyone="")


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_project_sources")]
    operations = [migrations.RunPython(close_it, migrations.RunPython.noop)]
