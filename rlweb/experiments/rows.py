"""The editor's rows for mapping rules and for modules, as they were typed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from itertools import zip_longest
from typing import Any

from django.http import QueryDict

from rlweb.web.queries import is_an_id
from trainer.spec import yaml_io
from trainer.spec.blocks.modules import MODEL_CONFIG, Module, stated_kind
from trainer.spec.fields.value_types import MappingOf
from trainer.spec.mapping import PER_AGENT, WEIGHTS, Rule


def posted(kind: Any, prefix: str, post: QueryDict) -> Iterator[Any]:
    """Yields the posted rows that are not empty."""
    names = [column.name for column in fields(kind) if column.init]
    for texts in zip_longest(*(post.getlist(f"{prefix}-{n}") for n in names), fillvalue=""):
        if "".join(texts).strip():
            yield kind(*texts)


@dataclass
class RuleRow:
    agents: str
    modules: str
    """One name, or several with weights."""
    draw: str = ""
    """Empty, `together` or `module_per_agent`."""
    swap: str = ""
    errors: list[str] = field(default_factory=list, init=False)

    def to_data(self) -> dict[str, Any]:
        modules = self.modules.strip()
        data: dict[str, Any] = {"agents": self.agents}
        if "," in modules and ":" not in modules:
            data["choose"] = dict.fromkeys(map(str.strip, modules.strip(",").split(",")), 1)
        elif ":" in modules:
            data["choose"] = modules
            with suppress(ValueError):
                data["choose"] = WEIGHTS.clean(modules)
        elif modules or self.draw != PER_AGENT:
            data["module"] = modules
        return data | {flag: True for flag in (self.draw, "swap" if self.swap else "") if flag}

    @classmethod
    def from_rule(cls, rule: Rule) -> "RuleRow":
        modules = rule.to_data().get("module") or WEIGHTS.show(rule.weights)[1:-1]
        draw = "together" if rule.together else ""
        return cls(
            rule.agents, modules, draw if rule.weights else PER_AGENT, "swap" if rule.swap else ""
        )


@dataclass
class ModuleRow:
    name: str
    kind: str = ""
    settings: str = ""
    """Its `model_config`, or the action of a fixed one."""
    weights: str = ""
    """A checkpoint's id, a slash, and a module in it."""
    errors: list[str] = field(default_factory=list, init=False)

    def to_data(self) -> dict[str, Any]:
        checkpoint, _, module = self.weights.partition("/")
        is_fixed, settings = self.kind == "fixed", self.settings.strip()
        with suppress(ValueError):  # What cannot be read is kept, for the check to say why.
            settings = settings and (yaml_io.read_field if is_fixed else MODEL_CONFIG.clean)(
                settings
            )  # type: ignore[assignment]
        data = {
            "kind": self.kind,
            "action" if is_fixed else "model_config": settings,
            "checkpoint": int(checkpoint) if is_an_id(checkpoint) else checkpoint,
            "checkpoint_module": module,
        }
        return {key: value for key, value in data.items() if value != ""}

    @classmethod
    def from_module(cls, name: str, module: Module) -> "ModuleRow":
        settings = yaml_io.write_inline(module.model_config)[1:-1]
        return cls(
            name,
            "" if module.kind == "trained" else module.kind,
            settings if module.action is None else yaml_io.write_inline(module.action),
            f"{module.checkpoint}/{module.checkpoint_module or ''}" if module.checkpoint else "",
        )


def module_rows(data: Any, trained: Any) -> list[ModuleRow]:
    """Returns a row for each module.

    `trained` is the spec's `policies_to_train`. Raises ValueError if rows cannot hold them.
    """
    rows = []
    for name, given in MappingOf("modules by name").clean(data).items():
        rows.append(row := ModuleRow.from_module(name, Module.from_data(given)))
        is_left_out = isinstance(trained, list) and name not in map(str, trained)
        if is_left_out and not stated_kind(given):
            row.kind = "frozen"
    return rows
