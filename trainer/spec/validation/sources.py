"""Checks a spec whose config comes from a `source`, by what a job found when it read that source.

What the user's code builds is never refused here. Only what the spec lays over it can be.
"""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from trainer.algorithms import ALGORITHMS, DEFAULT_ALGORITHM
from trainer.envs import external_stub
from trainer.envs.recipe import CODE
from trainer.envs.registry import PETTINGZOO
from trainer.spec.blocks import code
from trainer.spec.blocks.modules import TRAINED
from trainer.spec.blocks.source import ARGS, FOLDER, FUNCTION, SCRIPT, BuiltConfig
from trainer.spec.building.bundles import Demand, demand_of
from trainer.spec.building.datasets import INPUT
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.differences import leaves
from trainer.spec.fields.catalog import EVALUATION, PER_MODULE, settings_of
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.model import MERGED, Spec
from trainer.spec.paths import config_values, spec_from, values_of
from trainer.spec.problems import Problems, suggest
from trainer.spec.validation.blocks import read_blocks
from trainer.spec.validation.combinations import check_combinations
from trainer.spec.validation.ignored_settings import idle_settings
from trainer.spec.validation.module_overrides import check_overrides
from trainer.spec.validation.packages import Package, Packages, Reading, check_package, fault_in
from trainer.spec.validation.sections import read_config
from trainer.user_code import Named

CODE_PATHS = (code.PACKAGE, code.REQUIREMENTS)
"""All of `code` that a spec with a source may hold."""
REFUSED_BLOCKS = {
    "external": "The source names the environment",
    "observations": "The source's connectors prepare the observations",
    "rewards": "The source's connectors prepare the rewards",
    "learner_queue": "The source's Learner has its own queue",
    "modules": "The source builds the modules",
    "mapping": "The source's mapping function assigns the agents",
    "self_play": "It needs mapping rules, and the source's mapping function assigns the agents",
}
POLICIES = "multi_agent.policies"
UNREAD = (
    "It has not been read yet, so its algorithm and bundles are unknown, and the overrides are "
    "only partly checked. A launch reads it first, and the run fails if it then cannot start."
)
_EXPECTED = (
    "Name either a script, as in {script: train.py, args: [--level, 3]}, "
    "or a function, as in {function: main.build, args: {agents: 2}}."
)


def can_override(path: str) -> bool:
    """Returns whether a spec with a source may hold this setting."""
    if path.startswith("code."):
        return path in CODE_PATHS
    return path != POLICIES and path.partition(".")[0] not in REFUSED_BLOCKS


def read_source(
    data: Mapping[str, Any], packages: Packages | None, problems: Problems
) -> tuple[dict[str, Any], Package | None]:
    """Returns the valid values of the blocks beside `config`, by path, and the source's package."""
    for key, reason in REFUSED_BLOCKS.items():
        if data.get(key):
            _refuse(key, reason, problems)
    kept = {key: block for key, block in data.items() if key not in REFUSED_BLOCKS}
    values = read_blocks(kept, problems)
    for path in list(values):
        if not can_override(path):
            _refuse(path, "The source brings its own code together", problems)
            del values[path]
    package = check_package(Spec(spec_from(values)), packages, problems)
    if not (values.get(code.PACKAGE) or code.PACKAGE in problems.errors):
        problems.error(code.PACKAGE, "Name the package that holds the source.")
    if not problems.any_under("source"):
        _check_shape(values, problems)
    if package and not problems.any_under("source"):
        _check_names(values, package, problems)
    return values, package


def _refuse(path: str, reason: str, problems: Problems) -> None:
    problems.error(path, f"This cannot be laid over a source. {reason}.", {path: None})


def _check_shape(values: Mapping[str, Any], problems: Problems) -> None:
    args = values.get(ARGS)
    if (SCRIPT in values) == (FUNCTION in values):
        problems.error("source", _EXPECTED)
    elif SCRIPT in values and isinstance(args, dict):
        problems.error(ARGS, "A script takes a command line, such as [--level, 3].")
    elif FUNCTION in values and isinstance(args, list):
        problems.error(ARGS, "A function takes arguments by name, such as {agents: 2}.")
    elif FUNCTION in values and FOLDER in values:
        problems.error(FOLDER, "Only a script is started in a folder.", {FOLDER: None})


def _check_names(values: Mapping[str, Any], package: Package, problems: Problems) -> None:
    script, folder = values.get(SCRIPT), values.get(FOLDER)
    if script and script not in package.paths:
        hint = suggest(script, [path for path in package.paths if path.endswith(".py")])
        problems.error(SCRIPT, f"{package.name} has no file {script}.{hint}")
    elif script and script.startswith(package.hidden):
        message = "Its name, or its folder's, is that of a module which jobs need. Rename it."
        problems.error(SCRIPT, message)
    if folder and not any(path.startswith(f"{folder}/") for path in package.paths):
        problems.error(FOLDER, f"{package.name} has no folder {folder}.")
    if function := values.get(FUNCTION):
        fault, meant = fault_in(Named.from_data(function), package)
        if fault:
            hint = f" Did you mean {meant}?" if meant else ""
            problems.error(FUNCTION, fault + hint, {FUNCTION: meant} if meant else None)


def title_of(values: Mapping[str, Any]) -> str:
    """Returns the name of a run that is given none: the script's command line, or the function."""
    if SCRIPT in values and isinstance(args := values.get(ARGS, []), list):
        return " ".join(shlex.join([PurePosixPath(values[SCRIPT]).name, *args]).split())
    return values.get(FUNCTION, "source")


def read_overrides(
    sections: Any, algorithm: str | None, built: BuiltConfig | None, problems: Problems
) -> dict[str, Any]:
    """Returns the valid overrides by path. With no algorithm, those that any one would take."""
    values: dict[str, Any] = {}
    for path, value in config_values(sections, problems):
        with_it = [name for name in ALGORITHMS if path in settings_of(name)]
        names = [algorithm] if algorithm else with_it or [DEFAULT_ALGORITHM]
        attempts = [_read_override(path, value, name, built) for name in names]
        read, found = min(attempts, key=lambda attempt: bool(attempt[1].errors))
        if not found.errors:
            values |= read
        for refused, messages in found.errors.items():
            problems.error(refused, " ".join(messages), found.fixes.get(refused))
    return values


def _read_override(
    path: str, value: Any, algorithm: str, built: BuiltConfig | None
) -> tuple[dict[str, Any], Problems]:
    found = Problems()
    if path == POLICIES:
        _refuse(path, REFUSED_BLOCKS["modules"], found)
        return {}, found
    free_model = built is None or path in built.values or "rl_module.rl_module_spec" in built.code
    values = read_config(
        spec_from({path: value})["config"], algorithm, found, free_model=free_model
    )
    for idle, messages in found.warnings.items():
        found.error(idle, " ".join(messages), found.fixes.get(idle))
    env = values.get(ENV) or ""
    # RLlib is handed the name as it is, and knows none of the forms that rlweb adds.
    if ENV in values and (env in ("", external_stub.ID) or env.startswith((CODE, PETTINGZOO))):
        found.error(ENV, "Give a Gymnasium id, or a name that the source registers.", {ENV: None})
    return values, found


def check_against_built(spec: Spec, built: BuiltConfig, problems: Problems) -> None:
    """Checks the overrides against the values that the source builds."""
    if built.is_old_stack:
        advice = "Run its script whole, with `rlweb run`."
        problems.error("source", f"It builds a config for RLlib's old API stack. {advice}")
        return
    overrides = values_of(spec.data)
    _check_search_spaces(overrides, built, problems)
    modules = built.modules or ["default_policy"]
    for path in (TRAINED, PER_MODULE):
        for module in overrides.get(path) or ():
            if module not in modules:
                hint = suggest(module, modules)
                problems.error(path, f"The source builds no module {module}.{hint}")
    if spec.data.get("config"):
        _check_effect(spec, built, problems)


def _check_search_spaces(overrides: dict[str, Any], built: BuiltConfig, problems: Problems) -> None:
    given = [path for path, _ in leaves(overrides)]
    for space in built.search_spaces:
        if not any(f"{path}.".startswith(f"{space}.") for path in given):
            path = next((path for path in MERGED if space.startswith(f"{path}.")), space)
            advice = "Give it a value, or a list or a range to sweep."
            problems.error(path, f"The source leaves {space} for Tune to search. {advice}")


def _check_effect(spec: Spec, built: BuiltConfig, problems: Problems) -> None:
    """Refuses the overrides that RLlib would not act on, or not run with the built values.

    It only warns if the config holds code of the user's, which may do otherwise than RLlib's.
    """
    own_code = built.code.keys() - {"multi_agent.policy_mapping_fn"}
    is_all_rllibs = built.class_name == built.algorithm and not own_code
    report = problems.error if is_all_rllibs else problems.warn
    overrides, plain = values_of(spec.data), _plain(spec)
    with_modules = replace(plain, built=built.model_copy(update={"values": {}}))
    for path, message in idle_settings(with_modules, ()).items():
        usual = settings_of(spec.algorithm)[path].default
        if path in overrides and overrides[path] != built.values.get(path, usual):
            report(path, message, {path: None})
    if PER_MODULE in overrides and is_all_rllibs:
        check_overrides(spec, problems)
    if not problems.errors:
        before = _conflicts_in(_plain(replace(spec, data={"algorithm": spec.algorithm})))
        after = _conflicts_in(plain)
        new = after.errors.keys() - before.errors.keys()
        for path in sorted(new - {"config"} or new):  # RLlib's own error would only repeat them.
            report(path, " ".join(after.errors[path]), after.fixes.get(path))


def _plain(spec: Spec) -> Spec:
    """Returns a spec with no source, of those built values and overrides that a spec can hold."""
    # RLlib would import what a built environment's id, or an `evaluation_config`, names.
    given = spec.values | {EVALUATION: values_of(spec.data).get(EVALUATION)}
    values = {"algorithm": spec.algorithm}
    for path, setting in settings_of(spec.algorithm).items():
        if path in given and path not in (ENV, TRAINED, PER_MODULE, POLICIES, INPUT):
            with suppress(ValueError):
                values[path] = setting.kind.clean(given[path])
    return Spec(spec_from(values))


def _conflicts_in(plain: Spec) -> Problems:
    """Returns the errors for settings that do not run together."""
    found = Problems()
    try:
        config = algorithm_config(plain)
        check_combinations(plain, config, found)
        config.validate()
    except Exception as error:  # RLlib refuses with errors of many types.
        message = " ".join(str(error).partition("To suppress all validation")[0].split())
        found.error("config", f"RLlib refuses this: {message}")
    return found


def demand_over(spec: Spec, reading: Reading, problems: Problems) -> Demand:
    """Returns the bundles that the source asks for, as the overrides change them."""
    as_built = demand_of(replace(spec, data={"algorithm": spec.algorithm}))
    demand = demand_of(spec)
    if demand == as_built:
        return reading.demand
    if as_built != reading.demand:
        advice = "Change them in its code, or through its arguments."
        message = f"{reading.built.class_name} computes its own bundles. {advice}"
        problems.error("config", f"The overrides would change the resources, but {message}")
        return Demand()
    return demand
