"""A Django form for each AlgorithmConfig section, generated from the catalog of settings.

An empty field means RLlib's default, which shows as its placeholder. The fields hold text; giving
it a type, and judging it, is left to `trainer.spec`, so a form and a file are checked alike.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.utils.text import slugify

from rlweb.experiments.typed import Typed, role_of, takes_rows
from trainer.envs import external_stub
from trainer.spec.blocks.code import PACKAGE
from trainer.spec.blocks.learner_queue import POLICY
from trainer.spec.fields import field_overrides, renames
from trainer.spec.fields.catalog import Setting
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.fields.value_types import Always, Boolean, Choice, Kind, Nullable, Schedule
from trainer.spec.problems import Problems
from trainer.spec.spaces import Space

_SUGGESTIONS = {
    ENV: "env-ids",
    "offline_data.input_": "data-sets",
    "evaluation.evaluation_config": "evaluation-keys",
}
"""The id of a datalist, by setting."""
_FIRST_WITH_A_PACKAGE = ("module", "callbacks", "wrappers", "algorithm")


@dataclass(frozen=True)
class Shown:
    """A field as the template draws it."""

    field: forms.BoundField
    summary: str
    more: str
    formerly: list[str]
    warnings: list[str]
    first: bool
    built: str
    """What the source builds, for a field of rows, which has no placeholder to show that."""

    @property
    def changed(self) -> bool:
        return bool(self.field.value())

    @property
    def can_be_listed(self) -> bool:
        """Returns whether the field needs a "Try several" button to take a sweep's values.

        A text field needs none, since a list can be typed into it.
        """
        widget = self.field.field.widget
        is_closed = isinstance(widget, forms.Select) or widget.attrs.get("data-widget") == "layers"
        return is_closed and self.field.form.prefix in field_overrides.SECTIONS

    @property
    def in_view(self) -> bool:
        return self.first or self.changed or bool(self.field.errors or self.warnings)


class RowsWidget(forms.Widget):
    """A name and a value on each row."""

    template_name = "experiments/rows.html"

    def format_value(self, value: Any) -> Any:
        return value or []


class SectionForm(forms.Form):
    def __init__(
        self,
        section: str,
        title: str,
        settings: Iterable[Setting],
        typed: Mapping[str, Typed],
        packages: list[str],
        *,
        has_source: bool = False,
    ) -> None:
        super().__init__(data=dict(typed), prefix=section, auto_id="%s")
        self.title = title
        self.has_source = has_source
        self.formerly = renames.former_sections(section)
        self.is_rllibs = section in field_overrides.SECTIONS
        self.settings = {setting.name: setting for setting in settings}
        self.warnings: dict[str, list[str]] = {}
        for name, setting in self.settings.items():
            label = name.removeprefix("model_config.")
            widget = _widget(setting, typed.get(setting.path, ""), packages)
            self.fields[name] = forms.Field(label=label, required=False, widget=widget)

    def add_prefix(self, field_name: str) -> str:
        """Returns the input's name, which is its setting's path."""
        return f"{self.prefix}.{field_name}"

    def show(self, problems: Problems) -> None:
        for name, setting in self.settings.items():
            self.warnings[name] = problems.warnings.get(setting.path, [])
            for message in problems.errors.get(setting.path, ()):
                self.add_error(name, message)

    def shown(self) -> tuple[list[Shown], list[Shown]]:
        """Returns the fields in plain view, and those behind "more"."""
        fields = []
        has_package = self.prefix == "code" and bool(self.data.get(PACKAGE))
        has_use = self._has_use()
        for name, setting in self.settings.items():
            summary, *more = re.split(r"(?<=[a-z)]{2}\.) (?=[A-Z])", setting.help, maxsplit=1)
            formerly, warnings = renames.former_names(setting.path), self.warnings.get(name, [])
            first = (setting.first and has_use) or (has_package and name in _FIRST_WITH_A_PACKAGE)
            has_rows = isinstance(self.fields[name].widget, RowsWidget)
            built = (
                setting.shown_default if has_rows and self.has_source and setting.derived else ""
            )
            fields.append(
                Shown(self[name], summary, "".join(more), formerly, warnings, first, built)
            )
        in_view = [field for field in fields if field.in_view]
        return in_view, [field for field in fields if not field.in_view]

    def _has_use(self) -> bool:
        """Returns whether the section applies to the draft."""
        is_external = self.data.get(ENV) == external_stub.ID
        applies = {"external": is_external, "learner_queue": is_external or self.data.get(POLICY)}
        applies["source"] = self.has_source
        return bool(applies.get(self.prefix or "", True))


def _options(kind: Kind) -> tuple[str, ...]:
    match kind:
        case Boolean():
            return ("true", "false")
        case Choice(options):
            return options
        case Always():
            return (kind.wanted,)
        case Nullable(inner):
            return _options(inner)
    return ()


def _widget(setting: Setting, typed: Typed, packages: list[str]) -> forms.Widget:
    default, kind = setting.shown_default, getattr(setting.kind, "kind", setting.kind)
    attrs = {"placeholder": default, "autocomplete": "off", "spellcheck": "false"}
    if ".custom_resources_" in setting.path:
        attrs["list"] = "custom-resources"
    elif setting.path in _SUGGESTIONS:
        attrs["list"] = _SUGGESTIONS[setting.path]
    elif role := role_of(setting):
        attrs |= {"list": f"own-{slugify(role)}", "named": role}
        attrs["noun"] = f"an {role}" if role[0] in "aeiou" else f"a {role}"
    if setting.path == PACKAGE:
        names = [*sorted(packages), typed]
        return forms.Select(choices=[("", "none"), *((n, n) for n in dict.fromkeys(names) if n)])
    if isinstance(typed, list) or (takes_rows(setting) and not typed):
        return RowsWidget(attrs)
    if (options := _options(setting.kind)) and not typed.startswith("{"):
        # A value that is not on offer is kept, so that its error has something to point at.
        others = [
            option for option in dict.fromkeys([*options, typed]) if option and option != default
        ]
        if typed == default:
            others.append(default)
        return forms.Select(choices=[("", default), *zip(others, others, strict=True)])
    if isinstance(kind, Space):
        return forms.Textarea(attrs | {"rows": 3})
    if kind == field_overrides.LAYERS or isinstance(kind, Schedule):
        attrs["data-widget"] = "layers" if kind == field_overrides.LAYERS else "schedule"
    return forms.TextInput(attrs)
