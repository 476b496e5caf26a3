from typing import Any

import numpy as np
from django.db import migrations

AXES = np.dtype([("iteration", "<i8"), ("env_steps", "<i8"), ("wall_time", "<f8")])


def number(apps: Any, _: Any) -> None:
    blocks = apps.get_model("metrics", "Block").objects
    for pk in list(blocks.values_list("pk", flat=True)):
        axes = np.frombuffer(blocks.get(pk=pk).axes, AXES)
        blocks.filter(pk=pk).update(last_iteration=int(axes["iteration"][-1]))


class Migration(migrations.Migration):
    dependencies = (("metrics", "0002_blocks_by_iteration"),)
    operations = (migrations.RunPython(number, migrations.RunPython.noop),)
