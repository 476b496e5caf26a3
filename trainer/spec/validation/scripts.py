"""Checks what a script is launched with. Its algorithm is not known until it runs."""

import shlex
from pathlib import PurePosixPath
from typing import Any

from pydantic import ValidationError

from trainer.algorithms import ALGORITHMS
from trainer.spec.blocks import code, source
from trainer.spec.model import Spec
from trainer.spec.paths import changed, config_values, spec_from
from trainer.spec.problems import Problems, SpecError, suggest
from trainer.spec.validation.blocks import read_blocks
from trainer.spec.validation.checking import NAME
from trainer.spec.validation.packages import Package, Packages, check_package
from trainer.spec.validation.sections import read_config

_KEYS = ("name", "source", "code", "config", "checkpoints")
_CODE_PATHS = (code.PACKAGE, code.REQUIREMENTS)


def check_script(data: Any, packages: Packages) -> dict[str, Any]:
    """Returns the script's spec, pinned to its code. Raises SpecError."""
    if not isinstance(data, dict):
        raise SpecError({"spec": [f"Expected the keys {', '.join(_KEYS)}."]})
    problems = Problems()
    for key in data.keys() - set(_KEYS):
        problems.error(
            str(key), f"A script takes only {', '.join(_KEYS)}. It does the rest itself."
        )
    values = read_blocks({key: data.get(key) for key in ("code", "checkpoints")}, problems)
    for path in values:
        if path.startswith("code.") and path not in _CODE_PATHS:
            problems.error(path, "A script brings its own code together.")
    spec = Spec(spec_from(values))
    package = check_package(spec, packages, problems)
    if package is None and code.PACKAGE not in problems.errors:
        problems.error(code.PACKAGE, "Name the package that holds the script.")
    script = _read_source(data.get("source"), package, problems)
    _check_overrides(data.get("config") or {}, problems)
    command = shlex.join([PurePosixPath(script.script).name, *script.args])
    try:
        name = NAME.clean(data.get("name") or command[: NAME.longest])
    except ValueError as error:
        problems.error("name", str(error))
    if problems.errors or package is None:
        raise SpecError(problems.errors)
    given = {"source": script.model_dump(exclude_defaults=True), "config": data.get("config")}
    return Spec(
        {"name": name, **changed(spec.data, {code.PACKAGE: package.pin}), **given}
    ).to_data()


def _read_source(data: Any, package: Package | None, problems: Problems) -> source.Source:
    try:
        script = source.Source.model_validate(data)
    except ValidationError:
        script = source.Source()
    if not script.script or script.function or not isinstance(script.args, list):
        problems.error(
            "source", 'Expected a script, as in {script: train.py, args: ["--level", "3"]}.'
        )
        return source.Source(script="script")
    if any("\0" in argument for argument in script.args):
        problems.error(source.ARGS, "A command line cannot hold a NUL character.")
    if package and script.script not in package.paths:
        hint = suggest(script.script, [path for path in package.paths if path.endswith(".py")])
        problems.error(source.SCRIPT, f"{package.name} has no file {script.script}.{hint}")
    inside = f"{script.folder}/"
    if package and script.folder and not any(path.startswith(inside) for path in package.paths):
        problems.error(source.FOLDER, f"{package.name} has no folder {script.folder}.")
    return script


def _check_overrides(sections: Any, problems: Problems) -> None:
    """Refuses an override that no algorithm takes. The job checks it against the one it meets."""
    for path, value in config_values(sections, problems):
        refusals = []
        for algorithm in ALGORITHMS:
            found = Problems()
            read_config(spec_from({path: value})["config"], algorithm, found, free_model=True)
            refusals.append(found.errors)
        if all(refusals):
            for refused, messages in refusals[0].items():
                problems.error(refused, " ".join(messages))
