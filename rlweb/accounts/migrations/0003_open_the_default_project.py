from typing import Any

from django.db import migrations


def open_it(apps: Any, editor: Any) -> None:
    projects = apps.get_model("accounts", "Project").objects
    projects.get_or_create(is_default=True, defaults={"name": "Default"})
    projects.filter(is_default=True).update(everyone="member")


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_projects")]
    operations = [migrations.RunPython(open_it, migrations.RunPython.noop)]
