"""Checks what a script is launched with. Its algorithm is not known until it runs."""

from typing import Any

from trainer.spec.blocks.code import PACKAGE
from trainer.spec.blocks.fast_path import FAST_PATH
from trainer.spec.blocks.source import FUNCTION
from trainer.spec.model import Spec
from trainer.spec.paths import spec_from
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation import sources
from trainer.spec.validation.checking import read_name
from trainer.spec.validation.packages import Packages

_KEYS = ("name", "source", "code", "config", FAST_PATH, "diagnosis", "checkpoints")


def check_script(data: Any, packages: Packages) -> dict[str, Any]:
    """Returns the script's spec, pinned to its code. Raises SpecError."""
    if not isinstance(data, dict):
        raise SpecError({"spec": [f"Expected the keys {', '.join(_KEYS)}."]})
    problems = Problems()
    for key in data.keys() - set(_KEYS):
        problems.error(
            str(key), f"A script takes only {', '.join(_KEYS)}. It does the rest itself."
        )
    values, package = sources.read_source({key: data.get(key) for key in _KEYS}, packages, problems)
    if FUNCTION in values:
        problems.error("source", "Expected a script. Launch a function's config as a run.")
    name = read_name(data.get("name"), sources.title_of(values), problems)
    values |= sources.read_overrides(data.get("config") or {}, None, None, problems)
    if problems.errors or package is None:
        raise SpecError(problems.errors)
    return Spec(spec_from(values | {"name": name, PACKAGE: package.pin})).to_data()
