from typing import Any

from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.experiments.models import SavedPreset
from rlweb.runs.selectors import planning
from rlweb.web.errors import InvalidInput


def save_preset(
    user: User, data: Any, project: Project | None = None, replacing: int | None = None
) -> SavedPreset:
    """Saves the spec as a preset under its name. It need not fit the cluster.

    A preset of that name is overwritten only if it is the one given as `replacing`.
    """
    project = project_for(user, project)
    plan = planning.plan(data, project=project)
    spec = plan.checked.valid_spec()
    with transaction.atomic():
        named = {"project": project, "name": spec.name}
        preset = SavedPreset.objects.filter(**named).first()
        if preset and preset.pk != replacing:
            advice = "Choose another name, or open that preset and save it again."
            raise InvalidInput({"name": [f"A preset already has this name. {advice}"]})
        preset = preset or SavedPreset(owner=user, **named)
        preset.spec = data | {"name": spec.name} if plan.sweep else spec.to_data()
        preset.save()
    return preset


def delete_preset(preset: SavedPreset, by: User) -> None:
    preset.delete()
    audit.note(by, "deleted", f"the preset {preset}", preset.project)
