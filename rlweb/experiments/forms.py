"""A Django form for each AlgorithmConfig section, generated from the catalog of settings.

An empty field means RLlib's default, which shows as its placeholder. The fields hold text; giving
it a type, and judging it, is left to `trainer.spec`, so a form and a file are checked alike.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms

from trainer.spec.catalog import Setting
from trainer.spec.kinds import Boolean, Choice, Kind, MappingOf, Nullable


@dataclass(frozen=True)
class Shown:
    """A field as the template draws it."""

    field: forms.BoundField
    summary: str
    more: str
    warnings: list[str]
    first: bool

    @property
    def changed(self) -> bool:
        return bool(self.field.value())


class SectionForm(forms.Form):
    def __init__(
        self, section: str, title: str, settings: Iterable[Setting], typed: Mapping[str, str]
    ) -> None:
        super().__init__(data=dict(typed), prefix=section, auto_id="%s")
        self.title = title
        self.settings = {setting.name: setting for setting in settings}
        self.warnings: dict[str, list[str]] = {}
        for name, setting in self.settings.items():
            self.fields[name] = _field(setting, typed.get(setting.path, ""))

    def add_prefix(self, field_name: str) -> str:
        """An input is named by its setting's path."""
        return f"{self.prefix}.{field_name}"

    def show(self, errors: Mapping[str, list[str]], warnings: Mapping[str, list[str]]) -> None:
        for name, setting in self.settings.items():
            self.warnings[name] = warnings.get(setting.path, [])
            for message in errors.get(setting.path, ()):
                self.add_error(name, message)

    def changed_values(self) -> dict[str, Any]:
        """By path. What was typed, unless it only repeats the default."""
        changed = {}
        for setting in self.settings.values():
            text = self.data.get(setting.path, "").strip()
            if text and not _is_default(setting, text):
                changed[setting.path] = text
        return changed

    def shown(self) -> tuple[list[Shown], list[Shown]]:
        """Those in plain view, and those behind "more"."""
        each = []
        for name, setting in self.settings.items():
            summary, *more = re.split(r"(?<=[a-z)]{2}\.) (?=[A-Z])", setting.help, maxsplit=1)
            warnings = self.warnings.get(name, [])
            each.append(Shown(self[name], summary, "".join(more), warnings, setting.first))
        in_view = [one for one in each if one.first or one.changed or one.field.errors]
        return in_view, [one for one in each if not (one.first or one.changed or one.field.errors)]


def _is_default(setting: Setting, text: str) -> bool:
    try:
        return bool(setting.kind.clean(text) == setting.default)
    except ValueError:
        return False


def _options(kind: Kind) -> tuple[str, ...]:
    match kind:
        case Boolean():
            return ("true", "false")
        case Choice(options):
            return options
        case Nullable(inner):
            return _options(inner)
    return ()


def _field(setting: Setting, typed: str) -> forms.Field:
    default = setting.kind.show(setting.default)
    attrs = {"placeholder": default, "autocomplete": "off", "spellcheck": "false"}
    widget: forms.Widget
    if options := _options(setting.kind):
        # A value that is not on offer is kept, so that its error has something to point at.
        others = [each for each in dict.fromkeys([*options, typed]) if each not in ("", default)]
        widget = forms.Select(choices=[("", default), *zip(others, others, strict=True)])
    elif isinstance(getattr(setting.kind, "kind", setting.kind), MappingOf):
        widget = forms.Textarea(attrs | {"rows": "1"})
    elif setting.path == "environment.env":
        widget = forms.TextInput(attrs | {"list": "env-ids", "placeholder": "such as CartPole-v1"})
    else:
        widget = forms.TextInput(attrs)
    return forms.CharField(label=setting.name.rpartition(".")[2], required=False, widget=widget)
