"""The spec files in `examples/`. The two comment lines that open each are shown on its card."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from django.conf import settings

from trainer.algorithms import DEFAULT_ALGORITHM
from trainer.envs import ids
from trainer.spec import yaml_io
from trainer.spec.model import Spec


@dataclass(frozen=True)
class Preset:
    slug: str
    summary: str
    measured: str
    data: dict[str, Any]

    @property
    def missing_extra(self) -> str | None:
        return ids.missing_extra(Spec(self.data).env)


@cache
def presets() -> dict[str, Preset]:
    """Returns the presets by file name, with those of the default algorithm first."""
    found = []
    for path in settings.EXAMPLES.glob("*.yaml"):
        text = path.read_text(encoding="utf-8")
        summary, measured = (line.removeprefix("# ") for line in text.splitlines()[:2])
        found.append(Preset(path.stem, summary, measured, yaml_io.read(text)))
    found.sort(
        key=lambda p: (bool(p.missing_extra), p.data["algorithm"] != DEFAULT_ALGORITHM, p.slug)
    )
    return {preset.slug: preset for preset in found}
