import shlex
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied

from rlweb.accounts.models import Project, User
from rlweb.packages.models import Snapshot
from rlweb.scripts import typed
from rlweb.scripts.models import Script
from rlweb.scripts.services import actions
from rlweb.web.errors import INPUT_ERRORS
from trainer.spec.blocks import code, source
from trainer.spec.blocks.fast_path import FAST_PATH
from trainer.spec.fields.field_overrides import SECTIONS
from trainer.spec.paths import spec_from, values_of
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import read_name
from trainer.spec.validation.sources import title_of

_FIELDS = {
    source.SCRIPT: "script",
    source.ARGS: "arguments",
    source.FOLDER: "folder",
    code.PACKAGE: "package",
    code.REQUIREMENTS: "requirements",
    "name": "name",
}
_USUAL_WORDS = ("train", "main", "run")
_AS_TYPED = {"spellcheck": "false", "autocapitalize": "off", "class": "typed"}


class ScriptForm(forms.Form):
    """Launches a script of a snapshot. The launch checks the values, so these fields do not."""

    package = forms.CharField(label="Code", widget=forms.Select)
    script = forms.CharField(widget=forms.Select, strip=False)
    arguments = forms.CharField(
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 2, "placeholder": "--level 3", **_AS_TYPED}),
    )
    overrides = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 2, "placeholder": "training.lr=0.002", **_AS_TYPED}),
    )
    folder = forms.CharField(
        label="Start in",
        required=False,
        widget=forms.TextInput({"placeholder": "the top of the package"}),
    )
    name = forms.CharField(
        required=False, widget=forms.TextInput({"placeholder": "after the command line"})
    )
    requirements = forms.BooleanField(label="Install requirements.txt", required=False)
    no_fast_path = forms.BooleanField(label="No fast path", required=False)

    def __init__(self, snapshot: Snapshot, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        name = snapshot.package.name
        self.fields["package"].widget.choices = [(str(snapshot),) * 2, (name, f"The latest {name}")]
        paths = _scripts_in(snapshot)
        if (chosen := self["script"].value()) and chosen not in paths:  # It need not end in .py.
            paths.append(chosen)
        self.fields["script"].widget.choices = [(path, path) for path in paths]
        if "requirements.txt" not in snapshot.files:
            del self.fields["requirements"]

    @staticmethod
    def as_launched(script: Script) -> dict[str, Any]:
        """Returns the fields' values for running a script again."""
        spec, given = script.job.spec, script.source
        usual_name = read_name(None, title_of(values_of(spec)), Problems())
        return {
            "package": spec["code"]["package"],
            "script": given.script,
            "arguments": shlex.join(given.args),
            "overrides": typed.write_overrides(spec),
            "folder": given.folder,
            "name": "" if script.name == usual_name else script.name,
            "requirements": spec["code"].get("requirements", False),
            "no_fast_path": not script.job.parsed_spec.fast_path,
        }

    def clean_arguments(self) -> Any:
        return self._read("arguments", typed.read_arguments)

    def clean_overrides(self) -> Any:
        return self._read("overrides", typed.read_overrides)

    def _read(self, name: str, read: Callable[[str], Any]) -> Any:
        try:
            return read(self.cleaned_data[name])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def launch(self, user: User, project: Project, earlier: Script | None) -> Script | None:
        """Queues the script. If it is refused, this adds the errors and returns None."""
        given = self.cleaned_data
        values = {path: given[name] for path, name in _FIELDS.items() if given.get(name)}
        if given["no_fast_path"]:
            values[FAST_PATH] = False
        if earlier and earlier.source.variables:
            values[source.VARIABLES] = earlier.source.variables
        data = spec_from(given["overrides"] | values)
        if earlier and "checkpoints" in earlier.job.spec:
            data["checkpoints"] = earlier.job.spec["checkpoints"]
        try:
            return actions.launch(user, data, project)
        except PermissionDenied as error:
            self.add_error("arguments", str(error))
        except INPUT_ERRORS as error:
            for path, messages in error.errors.items():
                self._add_errors(path, " ".join(messages))
        return None

    def _add_errors(self, path: str, text: str) -> None:
        if _FIELDS.get(path) in self.fields:
            self.add_error(_FIELDS[path], text)
        else:
            is_override = path.partition(".")[0] in (*SECTIONS, FAST_PATH)
            self.add_error("overrides" if is_override else "script", f"{path}: {text}")


def _scripts_in(snapshot: Snapshot) -> list[str]:
    """Returns the Python files, with the likeliest scripts first."""

    def order(path: str) -> tuple[int, int, str]:
        name = PurePosixPath(path).name.lower()
        ranks = (rank for rank, word in enumerate(_USUAL_WORDS) if word in name)
        return next(ranks, len(_USUAL_WORDS)), path.count("/"), name

    paths = (path for path in snapshot.files if path.endswith(".py"))
    return sorted((path for path in paths if not path.endswith("__init__.py")), key=order)
