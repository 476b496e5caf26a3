from typing import Any

from django.db import migrations

from rlweb.runs.indexing import rows_for


def index(apps: Any, _: Any) -> None:
    values = apps.get_model("runs", "SettingValue")
    for pk, spec in apps.get_model("runs", "Run").objects.values_list("pk", "spec"):
        values.objects.bulk_create(values(run_id=pk, **each) for each in rows_for(spec))


class Migration(migrations.Migration):
    dependencies = (("runs", "0004_finding_runs"),)
    operations = (migrations.RunPython(index, migrations.RunPython.noop),)
