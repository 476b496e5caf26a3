"""The page that changes a live run's stop conditions and settings."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from rlweb.accounts.authentication import user_of
from rlweb.runs.models import Run
from rlweb.runs.selectors import changes as selectors
from rlweb.runs.selectors.runs import run_or_404
from rlweb.runs.services import changes
from rlweb.web.errors import INPUT_ERRORS, Conflict
from trainer.spec.blocks import stopping
from trainer.spec.changeable import OWN_DEFAULT, SHARED, changeable_in, value_of
from trainer.spec.fields.catalog import PER_MODULE, Setting
from trainer.spec.paths import spec_from, values_of
from trainer.spec.validation.live_changes import names_by_module

MAX_MODULES = 50
"""A run may have a module for each of a thousand agents, and a form has at most 5,000 fields."""


@dataclass(frozen=True)
class Field:
    setting: Setting
    module: str
    shown: str
    """The run's value as the page was opened. Only a field that differs from it is a change."""
    typed: str

    @property
    def name(self) -> str:
        return _name_of(self.setting, self.module)

    @property
    def help(self) -> str:
        """The first sentence of the setting's help, where the whole is long."""
        text = self.setting.help
        return text if len(text) < 160 else f"{text.partition('. ')[0].rstrip('.')}."

    @property
    def is_edited(self) -> bool:
        return self.typed != self.shown


def _name_of(setting: Setting, module: str) -> str:
    return f"{setting.path}:{module}" if module else setting.path


def _field(posted: QueryDict, setting: Setting, value: Any, module: str = "") -> Field:
    name = _name_of(setting, module)
    now = "" if value in (None, SHARED, OWN_DEFAULT) else setting.kind.show(value)
    shown = posted.get(f"shown:{name}", now)
    return Field(setting, module, shown, posted.get(name, shown).strip())


@require_http_methods(["GET", "POST"])
def change(request: HttpRequest, pk: int) -> HttpResponse:
    run = run_or_404(request, pk)
    refusal = selectors.why_nothing_changes(run)
    context: dict[str, Any] = {
        "run": run,
        "refusal": refusal,
        "errors": {},
        "stop_is_fixed": selectors.why_stop_is_fixed(run),
        "settings_are_fixed": selectors.why_settings_are_fixed(run),
    }
    # What was typed is shown again even if the run has ended meanwhile.
    if not refusal or (request.POST and run.is_launched and not run.parsed_spec.is_unread):
        context |= _fields_of(run, request.POST)
    if request.method == "POST" and not refusal:
        fields = [*context["settings"], *(f for _, own, _ in context["modules"] for f in own)]
        try:
            stop, config = _stop_in(context["stop"], run), _config_in(fields)
            if not changes.change(run, user_of(request), stop, config):
                messages.info(request, "The run already has these values, so nothing has changed.")
            return redirect(run)
        except INPUT_ERRORS as error:
            context["errors"] = error.errors
        except Conflict as error:
            context["refusal"] = str(error)
    status = HTTPStatus.BAD_REQUEST if request.method == "POST" else HTTPStatus.OK
    return render(request, "runs/change.html", context, status=status)


def _fields_of(run: Run, posted: QueryDict) -> dict[str, Any]:
    """Returns the form's fields. Each module comes with whether any of its own is filled in."""
    spec, limits = run.parsed_spec, values_of({"stop": run.parsed_spec.stop})
    settings = changeable_in(spec.algorithm).values()
    by_module = [setting for setting in settings if setting.name in names_by_module(spec)]
    has_modules = spec.is_multi_agent or spec.module_overrides
    modules = []
    for module in selectors.trained_modules(run)[:MAX_MODULES] if has_modules else ():
        own = [_field(posted, s, value_of(spec, s.path, module), module) for s in by_module]
        modules.append((module, own, any(field.typed or field.shown for field in own)))
    return {
        "stop": [_field(posted, s, limits.get(path)) for path, s in stopping.SETTINGS.items()],
        "settings": [_field(posted, s, value_of(spec, s.path)) for s in settings],
        "modules": modules,
    }


def _stop_in(fields: list[Field], run: Run) -> dict[str, Any] | None:
    """Returns the run's stop conditions as they now are, with the edited fields over them."""
    if not (edited := {field.setting.path: field.typed for field in fields if field.is_edited}):
        return None
    limits = values_of({"stop": run.parsed_spec.stop}) | edited
    return spec_from({path: limit for path, limit in limits.items() if limit != ""}).get("stop", {})


def _config_in(fields: list[Field]) -> dict[str, Any] | None:
    values: dict[str, Any] = {}
    for field in (field for field in fields if field.is_edited):
        if field.module:
            own = values.setdefault(PER_MODULE, {}).setdefault(field.module, {})
            own[field.setting.name] = field.typed or None
        else:
            values[field.setting.path] = field.typed or None
    return spec_from(values).get("config")
