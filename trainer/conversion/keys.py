"""Finds today's setting for each key of an old config, or says why there is none."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from trainer.algorithms import ALGORITHMS
from trainer.conversion import checkpointing, gone, rules
from trainer.conversion.draft import UNSET, Draft, Level, grid_in
from trainer.spec.batches import PER_LEARNER
from trainer.spec.fields import field_overrides, renames
from trainer.spec.fields.catalog import (
    EVALUATION,
    GROUPS,
    MODEL,
    PER_MODULE,
    REPLAY_BUFFER,
    refused_in,
    settings_of,
)
from trainer.spec.fields.given_values import guess
from trainer.spec.fields.value_types import Nullable
from trainer.spec.validation.sections import overridable

_DEPRECATED = -1
_SECTIONS = {*field_overrides.SECTIONS, *renames.SECTIONS, "observations"}
_OLD_DICTS = {
    key: held for adapter in ALGORITHMS.values() for key, held in adapter.old_dicts.items()
}
_OLD_STACK_ONLY = {
    *_OLD_DICTS,
    *(key for adapter in ALGORITHMS.values() for key in adapter.old_keys),
    *("model", "num_gpus", "observation_filter", "use_gae"),
}


def is_code(value: object) -> bool:
    """Returns whether the value is a class or a function that was stored as its repr."""
    return isinstance(value, str) and bool(re.fullmatch(r"<.*>|functools\.partial\(.*", value))


def _parse_repr(value: object) -> object:
    """Returns the dict that a DefaultModelConfig's repr stands for, or None for "None".

    Tune dumps them so. Code inside the repr stays as text, and any other value is returned as it
    is.
    """
    if not (isinstance(value, str) and value.startswith("DefaultModelConfig(")):
        return None if value == "None" else value
    source = re.sub(r"<[^<>]*>", lambda code: repr(code[0]), value)
    try:
        call: Any = ast.parse(source, mode="eval").body
        fields = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        return json.loads(json.dumps(fields))
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError, MemoryError):
        return value


def _is_dict(value: object) -> bool:
    return isinstance(value, dict)


@dataclass(frozen=True)
class Place:
    """Where in the file a key stands."""

    prefix: str = ""
    group: str = ""
    """The group of settings that its dict has become, if any."""
    rank: int = 0
    exact: bool = True


@dataclass(frozen=True)
class Translator:
    draft: Draft
    full_config: Mapping[str, Any]
    """The config, for the keys whose meaning depends on others."""

    def translate(self, *configs: Mapping[str, Any], place: Place | None = None) -> None:
        for config in configs:
            for name, value in config.items():
                self._translate_key(name, _parse_repr(value), place or Place())

    def _translate_key(self, name: str, value: object, place: Place) -> None:
        key = place.prefix + name
        path = self._path_of(name, place)
        setting = self.draft.setting(path)
        is_current = bool(setting and not setting.ignored and path.endswith(f".{name}"))
        is_deprecation_mark = value == _DEPRECATED and not is_current
        if (
            is_deprecation_mark and (path or gone.reason_for(name) or name == "vf_share_layers")
        ) or (value == "auto" and path == "training.minibatch_size"):
            if _attributes(self.draft.algorithm).get(name) != value:
                self.draft.note(key, f"{value} was RLlib's mark of an unset key.", Level.MINOR)
        elif value is None:
            if path.startswith(MODEL) and path.endswith("_activation"):
                self.draft.carry(key, path, "linear", rank=place.rank, exact=place.exact)
            elif is_current and setting and isinstance(setting.kind, Nullable) and setting.default:
                self.draft.carry(key, path, None)
            elif setting and not setting.ignored and setting.default is None:
                self.draft.nulls.add(path)
        elif (grid := grid_in(value)) is not None:
            self._grid(name, grid, place)
        elif name in _OLD_STACK_ONLY and rules.is_a_dump_of_the_new_stack(self.full_config):
            message = "This run was on the new API stack, which did not read it."
            self.draft.note(key, message, Level.MINOR)
        elif self._is_unread_on_old_stack(path):
            message = "This run was on the old API stack, which read train_batch_size."
            self.draft.note(key, message, Level.MINOR)
        elif isinstance(value, dict) and (inner := self._inside(name, path, place)):
            self.translate(value, place=inner)
        elif isinstance(value, dict) and _OLD_DICTS.get(name) == "critic network":
            self._critics(key, value)
        elif isinstance(value, dict) and path == EVALUATION:
            if kept := self._overrides(key, value, path):
                self.draft.carry(key, path, kept)
        elif isinstance(value, dict) and path == PER_MODULE and all(map(_is_dict, value.values())):
            kept = {
                module: self._overrides(f"{key}.{module}", overrides, path)
                for module, overrides in value.items()
            }
            self.draft.carry(key, path, kept)
        elif rule := rules.rule_for(name, place.group):
            rule(self.draft, key, value, self.full_config)
        elif setting and not setting.ignored and not (is_code(value) and name != "env"):
            self.draft.carry(key, path, value, rank=place.rank, exact=place.exact)
        elif not (setting and setting.is_default(value)):
            self._leave_out(key, name, path, value, place)

    def _path_of(self, name: str, place: Place) -> str:
        """Returns the path of today's setting for the key, or "" if there is none."""
        paths = _paths_by_name(self.draft.algorithm)
        if place.group and self.draft.setting(f"{place.group}.{name}"):
            return f"{place.group}.{name}"
        if name in renames.RENAMES or place.group:
            fallback = paths.get(name, "") if "learning" in name else ""
            return renames.RENAMES.get(name) or fallback
        unprefixed = name.removeprefix("callbacks_").removeprefix("_")
        return paths.get(name) or paths.get(unprefixed, "")

    def _inside(self, name: str, path: str, place: Place) -> Place | None:
        """Returns the place of this dict's keys if each is a setting of its own, or else None."""
        inner = replace(place, prefix=f"{place.prefix}{name}.")
        if name == "model":
            return replace(inner, group=MODEL, rank=0, exact=False)
        if _OLD_DICTS.get(name) == "policy network":  # It outranks `model`.
            return replace(inner, group=MODEL, rank=1, exact=False)
        if _OLD_DICTS.get(name) == "settings" or name in checkpointing.GROUPS:
            return replace(inner, exact=False)
        if path in GROUPS:
            return replace(inner, group=path)
        if name == "observations":
            return replace(inner, group=name)
        return inner if name in _SECTIONS and not place.group else None

    def _is_unread_on_old_stack(self, path: str) -> bool:
        """Returns whether it is a per-learner batch size in a dump of the old stack."""
        is_old = self.full_config.get("enable_rl_module_and_learner") is False
        return is_old and path == PER_LEARNER and "train_batch_size" in self.full_config

    def _sub_draft(self, values: Mapping[str, Any], place: Place) -> Draft:
        """Translates into a draft of its own, whose notes and conflicts go to this one."""
        draft = Draft(self.draft.algorithm, self.draft.notes, conflicts=self.draft.conflicts)
        Translator(draft, self.full_config).translate(values, place=place)
        return draft

    def _grid(self, name: str, grid: list[Any], place: Place) -> None:
        """Translates each choice of a grid, and makes a grid of the setting that they vary."""
        key = place.prefix + name
        drafts = [self._sub_draft({name: choice}, place) for choice in grid]
        paths = list(dict.fromkeys(path for draft in drafts for path in draft.carried))
        varying = [
            path
            for path in paths
            if any(draft.value_of(path) != drafts[0].value_of(path) for draft in drafts)
        ]
        if len(varying) > 1 or not grid:
            message = "A spec's grid varies one setting at a time. Only the first choice is kept."
            self.draft.note(key, message)
            drafts, paths = drafts[:1], [path for draft in drafts[:1] for path in draft.carried]
        for path in paths:
            carried = next(draft.carried[path] for draft in drafts if path in draft.carried)
            values = [draft.value_of(path) if path in draft.carried else UNSET for draft in drafts]
            stays_a_grid = len(paths) == 1 or (len(drafts) > 1 and path in varying)
            self.draft.add(
                path, replace(carried, value={"grid_search": values}) if stays_a_grid else carried
            )

    def _critics(self, key: str, model: dict[str, Any]) -> None:
        """Translates the critics' model. They now share the policy's sizes, and add layers."""
        for path, carried in self._sub_draft(model, Place(f"{key}.", MODEL)).carried.items():
            setting = self.draft.setting(path)
            if path.endswith(("fcnet_hiddens", "fcnet_activation")) and "head_" not in path:
                self.draft.add(path.replace("fcnet", "fusionnet"), replace(carried, exact=False))
            elif setting and not setting.is_default(carried.value):
                self.draft.note(carried.key, "The critics now take this from the policy's network.")

    def _overrides(self, key: str, overrides: dict[str, Any], holder: str) -> dict[str, Any]:
        """Returns the overrides, translated, that the setting at `holder` can take."""
        allowed = {
            setting.path: name
            for name, setting in overridable(self.draft.algorithm, holder).items()
        }
        usual = settings_of(self.draft.algorithm)[holder].default or {}
        kept = {}
        for path, carried in self._sub_draft(overrides, Place(f"{key}.")).carried.items():
            name = carried.key.removeprefix(f"{key}.")
            if (
                name in overrides.keys() - usual.keys()
                and self.full_config.get(name) == overrides[name]
            ):
                continue  # Some dumps repeat the whole config here.
            if path in allowed and grid_in(carried.value) is None:
                kept[allowed[path]] = carried.value
            else:
                self.draft.note(carried.key, f"Left out: {holder} cannot hold it.")
        return kept

    def _leave_out(self, key: str, name: str, path: str, value: Any, place: Place) -> None:
        algorithm, setting = self.draft.algorithm, self.draft.setting(path)
        if is_code(value) and not re.search(r"ray\.rllib\.|DEFAULT_", value):
            message = "This is code, stored as text. What should take its place?"
            self.draft.note(key, message, Level.ASKED)
            return
        if _attributes(algorithm).get(renames.RENAMES.get(name, name).rpartition(".")[2]) == value:
            return
        reason = gone.reason_for(name) or refused_in(algorithm).get(path)
        reason = reason or (setting.ignored if setting else "")
        minor = is_code(value) or gone.is_minor(name, value)
        if not reason:
            prefix = f"{place.group}." if place.group else ""
            known = [
                other_path.rpartition(".")[2]
                for other_path, other in settings_of(algorithm).items()
                if not other.ignored and other_path.startswith(prefix)
            ]
            meant, hint = guess(name, known, algorithm)
            is_old = is_code(value) or name.endswith(("_initializer", "_config")) or bool(path)
            reason = f"{algorithm} has no such setting.{hint}"
            minor = minor and (is_old or not meant)
        self.draft.note(key, f"Left out. {reason}", Level.MINOR if minor else Level.CHANGED)


@cache
def _paths_by_name(algorithm: str) -> dict[str, str]:
    """Returns each argument's path by its name. If two share a name, the one on offer wins."""
    paths = [*refused_in(algorithm), *settings_of(algorithm), *GROUPS]
    if f"{REPLAY_BUFFER}.type" not in paths:
        paths.remove(REPLAY_BUFFER)
    return {path.partition(".")[2]: path for path in paths if path.count(".") == 1}


@cache
def _attributes(algorithm: str) -> dict[str, Any]:
    """Returns a new config's attributes. A dump holds them all, even those that are no argument."""
    return vars(ALGORITHMS[algorithm].new_config())
