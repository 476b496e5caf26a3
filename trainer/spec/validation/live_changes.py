"""Reads a change to a live run: it either takes effect, or is refused with the reason."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from trainer.spec.building.bundles import RESOURCES
from trainer.spec.changeable import (
    DURATION,
    INTERVAL,
    OF_LEARNERS,
    OWN_DEFAULT,
    SHARED,
    Edit,
    changeable_in,
    is_stop,
    value_of,
    with_value,
)
from trainer.spec.fields.catalog import PER_MODULE, Setting, settings_of
from trainer.spec.fields.value_types import MappingOf, Nullable
from trainer.spec.model import Spec
from trainer.spec.paths import changed, config_values, spec_from, values_of
from trainer.spec.problems import Problems, suggest
from trainer.spec.validation import sources
from trainer.spec.validation.blocks import read_stop
from trainer.spec.validation.checking import Checked
from trainer.spec.validation.ignored_settings import idle_settings
from trainer.spec.validation.metrics import check_stop
from trainer.spec.validation.module_overrides import FOR_ANY_LEARNER
from trainer.spec.validation.sections import read_config

FORK = "Fork the run to change it."
_FIXED = {
    r"rl_module\.|training\.(dueling|twin_q|num_atoms|n_critics|n_quantiles|model_size)$": (
        "The networks are built. Clone the run to change it."
    ),
    RESOURCES.pattern: f"The run's bundles were planned by it. {FORK}",
    r"(environment|env_runners|multi_agent)\.": f"The env runners are built with it. {FORK}",
    r"training\.(gamma|lambda_|n_step)$": f"The values learnt so far rest on it. {FORK}",
    r"training\.(kl_coeff|initial_alpha)$": f"It only starts what the learner adapts. {FORK}",
    "": f"Only rates, entropy, clips, epsilon and evaluation's interval and duration can. {FORK}",
}


def stop_edits(spec: Spec, stop: object, problems: Problems) -> list[Edit]:
    """Returns the edits that put these stop conditions in place of the spec's."""
    wanted = spec_from(read_stop(stop, problems)).get("stop", {})
    return [
        Edit(f"stop.{name}", "", spec.stop.get(name), wanted.get(name))
        for name in {**spec.stop, **wanted}
        if spec.stop.get(name) != wanted.get(name)
    ]


def config_edits(
    spec: Spec, config: object, trained: Sequence[str], problems: Problems
) -> list[Edit]:
    """Returns the edits that a part of a `config` asks for. A value that stays is no edit."""
    settings = changeable_in(spec.algorithm)
    edits: list[Edit] = []
    for path, value in config_values(config, problems):
        try:
            if path == PER_MODULE:
                edits += _module_edits(spec, value, trained)
            elif path in settings:
                after = _cleaned(spec, settings[path], value)
                edits.append(Edit(path, "", value_of(spec, path), after))
            else:
                _refuse_unless_same(spec, path, value, problems)
        except ValueError as error:
            problems.error(path, str(error))
    return [edit for edit in edits if edit.before != edit.after]


def names_by_module(spec: Spec) -> list[str]:
    """Returns the names of the settings that can change for one module alone."""
    names = (setting.name for setting in changeable_in(spec.algorithm).values())
    return [name for name in names if name in (*FOR_ANY_LEARNER, *spec.adapter.per_module)]


def _cleaned(spec: Spec, setting: Setting, value: object) -> Any:
    """Returns the valid value. Null is the default, unless it is a value of the setting's own."""
    if value is not None or isinstance(setting.kind, Nullable):
        return setting.kind.clean(value)
    default = value_of(replace(spec, data=changed(spec.data, {setting.path: None})), setting.path)
    if default == OWN_DEFAULT != value_of(spec, setting.path):
        raise ValueError("Give a value. Only your Algorithm's code knows its default.")
    return default


def _module_edits(spec: Spec, given: object, trained: Sequence[str]) -> Iterator[Edit]:
    """Yields the edits for single modules. Null takes values away. Raises ValueError."""
    held = spec.module_overrides
    modules = dict.fromkeys(held) if given is None else MappingOf().clean(given)
    for module, values in modules.items():
        own = held.get(module, {})
        wanted = dict.fromkeys(own) if values is None else MappingOf().clean(values)
        for name, value in wanted.items():
            if value == own.get(name):
                continue
            if module not in trained:
                raise ValueError(f"The run trains no module {module}.{suggest(module, trained)}")
            if name not in (names := names_by_module(spec)):
                can = f"{', '.join(names)} can" if names else "Nothing can"
                raise ValueError(f"{name} cannot change for one module. {can}. {FORK}")
            setting = settings_of(spec.algorithm)[f"training.{name}"]
            try:
                after = SHARED if value in (None, SHARED) else setting.kind.clean(value)
            except ValueError as error:
                raise ValueError(f"{name} of {module}: {error}") from None
            yield Edit(setting.path, module, own.get(name, SHARED), after)


def _refuse_unless_same(spec: Spec, path: str, value: object, problems: Problems) -> None:
    """Lets a value pass that the run already has, so that a whole config can be sent back."""
    setting = settings_of(spec.algorithm).get(path)
    if setting:
        with suppress(ValueError):
            value = setting.kind.clean(value)
    if path in spec.values and value == spec.get(path):
        return
    if setting is None:
        found = Problems()
        read_config(spec_from({path: value})["config"], spec.algorithm, found)
        if path not in spec.values and found.errors:
            raise ValueError(" ".join(next(iter(found.errors.values()))))
    elif setting.ignored:
        raise ValueError(f"Has no effect. {setting.ignored}")
    elif value == spec.effective(path):
        return
    reason = next(reason for pattern, reason in _FIXED.items() if re.search(pattern, path))
    problems.error(path, f"It cannot change while the run trains. {reason}")


def edited(spec: Spec, edits: Sequence[Edit]) -> Spec:
    for edit in edits:
        spec = with_value(spec, edit.path, edit.module, edit.after)
    return spec


def check_edits(
    spec: Spec,
    edits: Sequence[Edit],
    trained: Sequence[str],
    check: Callable[[Mapping[str, Any]], Checked],
    problems: Problems,
) -> None:
    """Refuses the edits that would do nothing, and those that would make the spec invalid.

    A retry builds the Algorithm from the edited spec. A fault that the spec had before is let be.
    Where a source's own code might still use a setting, that is only a warning.
    """
    after = edited(spec, edits)
    paths = [edit.path for edit in edits if not is_stop(edit.path)]
    found = _problems_in(after, paths, check)
    for path in found.warnings.keys() & paths:
        problems.warn(path, " ".join([*found.warnings[path], "Your own code may still use it."]))
    if errors := found.errors:
        earlier = _problems_in(spec, (), check).errors
        for path in (path for path in errors if path in paths or errors[path] != earlier.get(path)):
            problems.error(path, " ".join(errors[path]))
    for edit in edits:
        at = PER_MODULE if edit.module else edit.path
        if at not in problems.errors and (reason := _reason_against(after, edit, trained)):
            problems.error(at, reason)


def _problems_in(
    spec: Spec, paths: Sequence[str], check: Callable[[Mapping[str, Any]], Checked]
) -> Problems:
    """Returns the spec's errors, and a problem for each of these settings that has no effect."""
    found = Problems()
    if spec.built:  # Its source is not read again, since the run may be a script's second.
        sources.read_overrides(spec.data.get("config") or {}, spec.algorithm, spec.built, found)
        sources.check_against_built(spec, spec.built, found)
        check_stop(spec, (), found)
        return found
    checked = check(spec.data)
    written = values_of(spec.data) | {path: spec.effective(path) for path in paths}
    idle = idle_settings(Spec(spec_from(written)), checked.agents)
    found.errors = {path: [idle[path]] for path in paths if path in idle} | checked.problems.errors
    return found


def _reason_against(after: Spec, edit: Edit, trained: Sequence[str]) -> str:
    name = edit.path.partition(".")[2]
    if edit.path == DURATION and "auto" in (edit.before, edit.after):
        return f"It cannot change to or from auto while the run trains. {FORK}"
    if edit.path == INTERVAL and after.is_offline and edit.before in (None, 0):
        return f"{after.algorithm} was built with no environment to evaluate in. {FORK}"
    if edit.path not in OF_LEARNERS:
        return ""
    if after.trains_nothing:
        return "Has no effect: no module is trained."
    if after.is_asynchronous and after.effective("learners.num_learners") > 1:
        return (
            f"{after.algorithm}'s learners each update in a thread. They would take it up at "
            f"different updates, and their weights would drift apart. {FORK}"
        )
    if trained and all(name in after.module_overrides.get(module, ()) for module in trained):
        if not edit.module:
            return f"Has no effect: each trained module has its own. Change it in {PER_MODULE}."
        if after.has_source and edit.path in values_of(after.data):
            return f"No module would be left with the override of {edit.path}. Change that instead."
    return ""
