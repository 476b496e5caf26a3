"""The allow-list: every setting that a spec may hold, read from the installed RLlib."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import math
import numbers
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING, Any, get_args, get_origin

import docstring_parser

from trainer import keys
from trainer.algorithms import ALGORITHMS
from trainer.algorithms.adapter import Adapter, Allowed, AlwaysOn, OneOf, OnOffOrAuto
from trainer.spec.fields import field_overrides, unavailable
from trainer.spec.fields.value_types import (
    Always,
    Anything,
    Boolean,
    Choice,
    Either,
    Kind,
    MappingOf,
    Nullable,
    Number,
    Schedule,
    Yaml,
)

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig

EVALUATION = "evaluation.evaluation_config"
PER_MODULE = "rl_module.algorithm_config_overrides_per_module"
MODEL = "rl_module.model_config"
REPLAY_BUFFER = "training.replay_buffer_config"
GROUPS = (MODEL, REPLAY_BUFFER, *field_overrides.GROUPS)
"""Arguments that take a dict, each of whose keys is a setting of its own."""
_ATTRIBUTES = field_overrides.ATTRIBUTES | {
    path: name for adapter in ALGORITHMS.values() for path, name in adapter.attributes.items()
}

_DEPRECATED = -1


@dataclass(frozen=True)
class Setting:
    path: str
    kind: Kind
    default: Any
    help: str
    first: bool = False
    """Whether the editor shows it at once, and not behind "more"."""
    ignored: str = ""
    """Why RLlib would not read it, if so. It is then kept in the spec, but not applied."""
    derived: str = ""
    """What to show in place of a default that, in this algorithm, depends on other settings."""

    @property
    def section(self) -> str:
        return self.path.partition(".")[0]

    @property
    def name(self) -> str:
        """The path within its section."""
        return self.path.partition(".")[2]

    @property
    def shown_default(self) -> str:
        template = self.derived or field_overrides.DERIVED.get(self.path, "{}")
        return template.format(self.kind.show(self.default))

    def is_default(self, value: object) -> bool:
        same = value == self.default and isinstance(value, bool) == isinstance(self.default, bool)
        return same and not self.derived and self.path not in field_overrides.DERIVED


def by_path(*settings: Setting) -> dict[str, Setting]:
    return {setting.path: setting for setting in settings}


@dataclass(frozen=True)
class _Argument:
    annotation: Any = None
    help: str = ""


@cache
def settings_of(algorithm: str) -> dict[str, Setting]:
    """Returns the algorithm's settings by path. Those that the editor shows first come first."""
    adapter = ALGORITHMS[algorithm]
    config, arguments = adapter.new_config(), _arguments_of(algorithm)
    first = [
        f"{section}.{name}"
        for section, names in (field_overrides.FIRST | {"training": adapter.first}).items()
        for name in names
    ]
    helps = {**field_overrides.HELP, **adapter.help}
    settings = {}
    for path in dict.fromkeys([*first, *arguments]):
        if path in refused_in(algorithm):
            continue
        argument, ignored = arguments[path], _why_ignored(path, adapter)
        default = adapter.defaults.get(path, value_in(config, path))
        settings[path] = Setting(
            path,
            Anything() if ignored else _kind(path, adapter, argument.annotation, default),
            default,
            help=helps.get(path) or " ".join(argument.help.replace("`", "").split()),
            first=path in first and not ignored,
            ignored=ignored,
            derived=adapter.derived_defaults.get(path, ""),
        )
    return settings


@cache
def refused_in(algorithm: str) -> dict[str, str]:
    """Returns the algorithm's arguments that a spec may not hold, each with the reason."""
    reasons = {**unavailable.REFUSED, **ALGORITHMS[algorithm].refused}
    return {path: reasons[path] for path in _arguments_of(algorithm) if path in reasons}


def attribute_of(path: str) -> str:
    """Returns the name under which a config holds the argument of a section method."""
    return _ATTRIBUTES.get(path, path.partition(".")[2])


def value_in(config: AlgorithmConfig, path: str) -> Any:
    """Returns what a config holds for a setting, as plain data."""
    group, _, name = path.rpartition(".")
    if group == MODEL:
        return as_data((_model_defaults() | config.model_config)[name])
    if group in GROUPS:
        default = (
            field_overrides.GROUPS[group][name][1] if group in field_overrides.GROUPS else None
        )
        return as_data(getattr(config, group.partition(".")[2]).get(name, default))
    if path == "multi_agent.policies":
        return list(config.policies) if config.is_multi_agent else None
    try:
        return as_data(getattr(config, attribute_of(path), None))
    except ValueError:  # train_batch_size_per_learner raises in an algorithm that has no such size.
        return None


def as_data(value: object) -> Any:
    match value:
        case enum.Enum():
            return value.value
        case list() | tuple() | set():
            return [as_data(item) for item in value]
        case dict():
            return {keys.encode_key(key): as_data(item) for key, item in value.items()}
        case float() if not math.isfinite(value):
            return str(value)
        case None | bool() | int() | float() | str():
            return value
        case numbers.Integral():
            return int(value)
        case numbers.Real():
            return as_data(float(value))
    return getattr(value, "__name__", type(value).__name__)


def _why_ignored(path: str, adapter: Adapter) -> str:
    if reason := adapter.ignored.get(path) or unavailable.IGNORED.get(path):
        return reason
    if not adapter.offline and re.match(r"offline_data\.|evaluation\..*offline", path):
        return f"{adapter.name} learns from its environment, not from a data set."
    name = path.removeprefix(MODEL).partition(".")[2]
    unread = any(fnmatchcase(name, pattern) for pattern in adapter.unread)
    return f"{adapter.name} does not read it." if unread else ""


@cache
def _arguments_of(algorithm: str) -> dict[str, _Argument]:
    """Returns the arguments of all section methods, by path.

    They are merged along the class hierarchy, since a subclass passes `**kwargs` to its parent.
    """
    config = ALGORITHMS[algorithm].new_config()
    found: dict[str, _Argument] = {}
    for section in field_overrides.SECTIONS:
        for cls in (cls for cls in type(config).__mro__ if section in vars(cls)):
            for name, argument in _declared(vars(cls)[section]).items():
                for path, member in _members(f"{section}.{name}", argument, config):
                    found.setdefault(path, member)
    return found


@cache
def _declared(method: Any) -> dict[str, _Argument]:
    described = docstring_parser.parse(method.__doc__ or "", docstring_parser.Style.GOOGLE)
    helps = {param.arg_name: param.description or "" for param in described.params}
    return {
        name: _Argument(parameter.annotation, helps.get(name, ""))
        for name, parameter in list(inspect.signature(method).parameters.items())[1:]
        if parameter.kind is not parameter.VAR_KEYWORD
        and not (isinstance(parameter.default, int) and parameter.default == _DEPRECATED)
    }


def _members(
    path: str, argument: _Argument, config: AlgorithmConfig
) -> Iterator[tuple[str, _Argument]]:
    if path == MODEL:
        yield from _model_arguments().items()
    elif path == REPLAY_BUFFER:
        yield from ((f"{path}.{key}", _Argument()) for key in config.replay_buffer_config)
    elif path in field_overrides.GROUPS:
        for key, (kind, _, text) in field_overrides.GROUPS[path].items():
            yield f"{path}.{key}", _Argument(kind, text)
    else:
        yield path, argument


@cache
def _model_defaults() -> dict[str, Any]:
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    return dataclasses.asdict(DefaultModelConfig())


@cache
def _model_arguments() -> dict[str, _Argument]:
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    commented = re.findall(r"((?: +#:.*\n)+) +(\w+):", inspect.getsource(DefaultModelConfig))
    helps = {name: comment.replace("#:", "") for comment, name in commented}
    return {
        f"{MODEL}.{field.name}": _Argument(field.type, helps.get(field.name, ""))
        for field in dataclasses.fields(DefaultModelConfig)
    }


def _kind(path: str, adapter: Adapter, annotation: object, default: object) -> Kind:
    if path in adapter.allowed:
        kind = _allowed_kind(adapter.allowed[path])
    else:
        kind = field_overrides.KINDS.get(path) or _annotated_kind(path, annotation)
    # Nearly every annotation says Optional, so only a default of None shows that None is allowed.
    return Nullable(kind) if default is None and not isinstance(kind, Nullable | Yaml) else kind


def _allowed_kind(allowed: Allowed) -> Kind:
    if isinstance(allowed, AlwaysOn):
        return Always(True, allowed.reason)
    if isinstance(allowed, OneOf):
        return Choice(allowed.options)
    if isinstance(allowed, OnOffOrAuto):
        return Either(Choice(("auto",)), Boolean())
    number = Number(allowed.low, allowed.high, allowed.whole, allowed.above)
    kind = Schedule(number) if allowed.schedule else number
    return Either(kind, Choice(("auto",))) if allowed.auto else kind


def _annotated_kind(path: str, annotation: object) -> Kind:
    if isinstance(annotation, Kind):
        return annotation
    if path.endswith("_activation"):
        return field_overrides.ACTIVATION
    if path.endswith("_initializer"):
        return field_overrides.INITIALIZER
    types = {get_origin(member) or member for member in get_args(annotation) or [annotation]}
    if dict in types:
        return MappingOf(path=path)
    if float in types or int in types:
        return Number(0, whole=float not in types)
    return Boolean() if bool in types else Yaml()
