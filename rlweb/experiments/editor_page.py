"""The editor page between two requests: its open tab, its draft, and the notes of a conversion."""

import contextlib
import json
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import BadRequest
from django.http import HttpRequest

from rlweb.accounts.access import project_in, project_to_plan_in
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project, User
from rlweb.experiments.editor import Editor
from rlweb.packages.services import refresh_named_in
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors import planning
from rlweb.runs.selectors.checkpoints import checkpoints_of
from rlweb.runs.selectors.runs import runs_of
from rlweb.web.errors import InvalidInput
from rlweb.web.queries import is_an_id
from trainer.conversion import files
from trainer.spec import yaml_io
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.paths import changed
from trainer.spec.problems import Problems, SpecError

TABS = {"forms": "Forms", "yaml": "YAML", "old": "Old config"}


@dataclass
class OldConfig:
    text: str = ""
    algorithm: str = ""
    env: str = ""
    experiments: list[files.Converted] = field(default_factory=list)
    """To choose from, if the file holds several."""


@dataclass
class EditorPage:
    project: Project
    tab: str = "forms"
    editor: Editor | None = None
    """The draft, on the forms tab. On the others it is in `yaml`."""
    yaml: str = ""
    old: OldConfig = field(default_factory=OldConfig)
    notes: list[dict[str, str]] = field(default_factory=list)
    preset: str = ""
    """The id of the saved preset that it was opened from."""
    fork: str = ""
    """The id of the checkpoint that the run is to start from."""
    start: Checkpoint | None = None
    """That checkpoint, unless it has since been deleted."""
    cloned: Run | None = None
    """The run that the draft was opened from."""

    @classmethod
    def from_request(cls, request: HttpRequest) -> "EditorPage":
        post = request.POST
        tab = post.get("tab", "forms")
        notes = _posted_json(post.get("notes") or "[]", list)
        if tab not in TABS or not all(isinstance(note, dict) for note in notes):
            raise BadRequest("This is not the editor's form.")
        old = OldConfig(
            post.get("old-text", ""), post.get("old-algorithm", ""), post.get("old-env", "")
        )
        editor = Editor.from_post(post) if tab == "forms" else None
        project = project_to_plan_in(user_of(request), project_in(request))
        page = cls(project, tab, editor, post.get("yaml", ""), old, notes, post.get("preset", ""))
        if cloned := posted_id(post.get("cloned", "")):
            page.cloned = runs_of(user_of(request)).filter(pk=cloned).first()
        page.fork = post.get("fork", "")
        if page.fork:
            page.start = checkpoints_of(user_of(request)).filter(pk=posted_id(page.fork)).first()
            page.project = page.start.run.project if page.start else project
        return page

    def fork_of(self) -> Checkpoint | None:
        if self.fork and not self.start:
            advice = "Download the draft as YAML, and paste it into a fork of another."
            raise InvalidInput({"fork": [f"The checkpoint has been deleted. {advice}"]})
        return self.start

    def draft(self, *, with_defaults: bool = False) -> Any:
        """Raises SpecError if something typed cannot be put into a spec."""
        problems = Problems()
        data = self._read(problems, with_defaults=with_defaults)
        if problems.errors:
            raise SpecError(problems.errors)
        return data

    def plan(self, refresh_for: User | None = None) -> planning.Plan:
        """Checks the draft and places its bundles.

        A package's folder is read again only for a user, and so not at each keystroke.
        """
        unread = Problems()
        data = self._read(unread)
        try:
            self.fork_of()
            if refresh_for:
                refresh_named_in(data, refresh_for, self.project)
        except InvalidInput as error:
            unread.errors |= error.errors
        plan = planning.plan(data, fork_of=self.start, project=self.project)
        errors = plan.checked.problems.errors
        if "yaml" in unread.errors:
            errors.clear()
        errors |= unread.errors
        return plan

    def _read(self, problems: Problems, *, with_defaults: bool = False) -> Any:
        if self.editor:
            return self.editor.to_spec(problems, with_defaults=with_defaults)
        try:
            return yaml_io.read(self.yaml) or {}
        except yaml_io.Unreadable as error:
            problems.error("yaml", str(error))
            return {}

    def open(self, tab: str, data: Any = None) -> None:
        """Opens a tab on the draft, or on `data` in its place."""
        if tab not in TABS:
            raise BadRequest("There is no such tab.")
        if data is None and tab != "forms" and not self.editor:
            self.tab = tab  # The text stays as it is, with its comments.
            return
        data = self.draft(with_defaults=True) if data is None else data
        self.editor = Editor.from_spec(data) if tab == "forms" else None
        self.tab, self.yaml = tab, "" if self.editor else yaml_io.write(data)

    def show_built(self, built: BuiltConfig) -> None:
        """Draws the forms for what the draft's source builds."""
        if self.editor and self.editor.drawn_for != built.algorithm:
            with contextlib.suppress(SpecError):  # What was typed stays, in the fields that it has.
                self.editor = Editor.from_spec(self.draft(with_defaults=True), built.algorithm)
        if self.editor:
            self.editor.built = built

    def restore(self, tab: str) -> None:
        """Shows a draft that the browser kept, in that tab if possible, and else as typed."""
        if tab != self.tab or (self.editor and self.editor.needs_other_fields):
            with contextlib.suppress(SpecError):
                self.open(tab)

    def apply(self, fix: str) -> None:
        draft = self.draft(with_defaults=True)
        if isinstance(draft, dict):
            self.open(self.tab, changed(draft, _posted_json(fix, dict)))

    def convert(self, upload: bytes | None, choice: str) -> None:
        """Converts an old config, and opens the result.

        The text stays on the page, so that a question can be answered with no second upload.
        """
        old = self.old
        if upload and len(upload) <= yaml_io.MAX_BYTES:
            with contextlib.suppress(yaml_io.Unreadable):
                old.text = yaml_io.decoded(upload)
        found = files.convert(upload or old.text, old.algorithm, old.env)
        chosen = {str(index): experiment for index, experiment in enumerate(found)}.get(choice)
        if chosen is None and len(found) > 1:
            old.experiments = found
            return
        chosen = chosen or found[0]
        try:
            self.open("forms", chosen.spec)
        except SpecError:
            self.open("yaml", chosen.spec)
        self.notes, self.preset = files.to_data([chosen])["notes"], ""

    @property
    def notes_json(self) -> str:
        return json.dumps(self.notes)

    @property
    def minor_notes(self) -> list[dict[str, str]]:
        return [note for note in self.notes if note.get("level") == "minor"]


def posted_id(text: str) -> int:
    return int(text) if is_an_id(text) else 0


def _posted_json(text: str, kind: type) -> Any:
    try:
        value = yaml_io.read(text)
    except yaml_io.Unreadable:
        value = None
    if not isinstance(value, kind):
        raise BadRequest("This is not the editor's form.")
    return value
