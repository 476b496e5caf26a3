"""A spec as a file to take away."""

from typing import Any

from django.http import HttpResponse
from django.utils.text import slugify

from rlweb.accounts.models import Project
from rlweb.datasets.selectors import registered
from rlweb.packages.selectors import Stored
from trainer.spec import yaml_io
from trainer.spec.building.script import script_of
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.problems import SpecError
from trainer.spec.validation.checking import check

FORMATS = {"yaml": "application/yaml", "py": "text/x-python"}


def as_script(data: Any, project: Project | None = None, seed: int | None = None) -> str:
    """Returns the spec as a script.

    With no project, no package is looked into. Raises SpecError for an invalid spec.
    """
    if isinstance(data, dict) and data.get("source"):
        message = "Your own code builds this config, so that code is the script. Download the YAML."
        raise SpecError({"source": [message]})
    datasets = registered(project)
    checked = check(data, datasets, Stored(project) if project else None)
    spec = checked.valid_spec()
    if spec.is_external:
        raise SpecError(
            {ENV: ["RLlib alone cannot serve external simulators, so there is no script."]}
        )
    if not (checked.agents or spec.recipe.runs_own_code):
        raise SpecError({ENV: ["A script needs its spaces, and it took too long to build."]})
    for name in (name for name in spec.named_modules if spec.module(name).checkpoint):
        raise SpecError({f"modules.{name}": ["A script cannot fetch a checkpoint's weights."]})
    return script_of(spec, checked.agents, datasets, seed)


def response(
    data: dict[str, Any], extension: str, project: Project, seed: int | None = None
) -> HttpResponse:
    """Returns the download.

    YAML is written even for an invalid spec, so that a draft can be kept.
    """
    text = as_script(data, project, seed) if extension == "py" else yaml_io.write(data)
    # A script named after a module, such as ray.py, would be imported in its place.
    name = f"{'train-' * (extension == 'py')}{slugify(data.get('name', ''))[:100] or 'spec'}"
    return HttpResponse(
        text,
        content_type=f"{FORMATS[extension]}; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="{name}.{extension}"'},
    )
