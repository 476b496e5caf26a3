"""The allow-list: every setting that a spec may hold, read from the installed RLlib."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args, get_origin

import docstring_parser

from trainer import private
from trainer.spec import table
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.kinds import Anything, Boolean, Kind, MappingOf, Nullable, Number

MODEL = "rl_module.model_config"
REPLAY_BUFFER = "training.replay_buffer_config"
GROUPS = (MODEL, REPLAY_BUFFER)
"""Arguments that take a dict, each of whose keys is a setting of its own."""

_DEPRECATED = -1


@dataclass(frozen=True)
class Setting:
    path: str
    kind: Kind
    default: Any
    help: str
    first: bool = False
    ignored: str = ""
    """Why RLlib would not read it, if so. It is then kept in the spec, but not applied."""

    @property
    def section(self) -> str:
        return self.path.partition(".")[0]

    @property
    def name(self) -> str:
        """The path within its section."""
        return self.path.partition(".")[2]


@cache
def settings_of(algorithm: str) -> dict[str, Setting]:
    """By path; within each section, those that come first are first."""
    row = ALGORITHMS[algorithm]
    config = row.new_config()
    old_stack = table.OLD_STACK | table.OLD_STACK_IN.get(algorithm, {})
    found: dict[str, Setting] = {}
    for section in table.SECTIONS:
        names = row.first if section == "training" else table.FIRST.get(section, ())
        first = [f"{section}.{name}" for name in names]
        arguments = {each[0]: each[1:] for each in _arguments(config, section)}
        for path in dict.fromkeys([*first, *arguments]):
            if path in table.REFUSED:
                continue
            annotation, default, text = arguments[path]
            ignored = ""
            if path in old_stack:
                instead = f" Use {old_stack[path]}." if old_stack[path] else ""
                ignored = f"Only RLlib's old API stack reads it.{instead}"
            elif path.removeprefix("training.") in row.unused:
                ignored = f"{algorithm} does not read it."
            kind = Anything() if ignored else _kind(path, annotation, default)
            text = table.HELP.get(path) or " ".join(text.replace("`", "").split())
            found[path] = Setting(path, kind, default, text, path in first, ignored)
    return found


def _arguments(config: Any, section: str) -> Iterator[tuple[str, Any, Any, str]]:
    """Path, annotation, default and help. A subclass passes `**kwargs` to its parent."""
    seen = set()
    for cls in type(config).__mro__:
        if section not in vars(cls):
            continue
        method = vars(cls)[section]
        described = docstring_parser.parse(method.__doc__ or "", docstring_parser.Style.GOOGLE)
        helps = {each.arg_name: each.description or "" for each in described.params}
        for name, parameter in list(inspect.signature(method).parameters.items())[1:]:
            deprecated = isinstance(parameter.default, int) and parameter.default == _DEPRECATED
            if deprecated or parameter.kind is parameter.VAR_KEYWORD or name in seen:
                continue
            seen.add(name)
            path = f"{section}.{name}"
            if path == MODEL:
                yield from _model_arguments(config)
            elif path == REPLAY_BUFFER:
                for key, default in config.replay_buffer_config.items():
                    yield f"{path}.{key}", None, default, ""
            else:
                default = None if path == "multi_agent.policies" else getattr(config, name, None)
                yield path, parameter.annotation, _as_data(default), helps.get(name, "")


def _model_arguments(config: Any) -> Iterator[tuple[str, Any, Any, str]]:
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    defaults = dataclasses.asdict(DefaultModelConfig()) | private.model_defaults(config)
    commented = re.findall(r"((?: +#:.*\n)+) +(\w+):", inspect.getsource(DefaultModelConfig))
    helps = {name: comment.replace("#:", "") for comment, name in commented}
    for field in dataclasses.fields(DefaultModelConfig):
        yield f"{MODEL}.{field.name}", field.type, defaults[field.name], helps.get(field.name, "")


def _as_data(value: Any) -> Any:
    return [_as_data(each) for each in value] if isinstance(value, list | tuple) else value


def _kind(path: str, annotation: Any, default: Any) -> Kind:
    kind = table.KINDS.get(path) or _annotated_kind(path, annotation)
    # Nearly every annotation says Optional, so only a default of None shows that None is allowed.
    return Nullable(kind) if default is None and not isinstance(kind, Nullable) else kind


def _annotated_kind(path: str, annotation: Any) -> Kind:
    if path.endswith("_activation"):
        return table.ACTIVATION
    if path.endswith("_initializer"):
        return table.INITIALIZER
    types = {get_origin(each) or each for each in get_args(annotation) or [annotation]}
    if dict in types:
        return MappingOf()
    if float in types or int in types:
        return Number(0, whole=float not in types)
    if bool in types:
        return Boolean()
    raise LookupError(
        f"{path} needs a row in trainer/spec/table.py: its annotation is {annotation}"
    )
