import io
import secrets

from django.db import transaction
from django.utils import timezone

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.artifacts.store import store
from rlweb.reports import document, selectors
from rlweb.reports.document import Block
from rlweb.reports.figures import Figure
from rlweb.reports.models import MAX_TITLE, FrozenBlock, Report
from rlweb.runs.services.files import discard
from rlweb.web.errors import Conflict, InvalidInput


class ChangedMeanwhile(Conflict):
    """Someone has edited the report since the version that a change was made to."""

    def __init__(self, report: Report) -> None:
        super().__init__(
            f"{report.saved_by} has changed the report meanwhile. It is now at version "
            f"{report.version}."
        )
        self.report = report


def _title_in(typed: str) -> str:
    title = " ".join(typed.split())
    if not 0 < len(title) <= MAX_TITLE or "\0" in title:
        raise InvalidInput({"title": [f"Give a title of up to {MAX_TITLE} characters."]})
    return title


def _note(user: User, verb: str, report: Report) -> None:
    audit.note(user, verb, f"report {report.pk}, {report}", report.project)


def _locked(report: Report) -> Report:
    """Returns the report as it is stored now. Raises Conflict if it is frozen."""
    stored = Report.objects.select_for_update().get(pk=report.pk)
    if stored.frozen_at:
        raise Conflict("The report is frozen. Make a copy to change it.")
    return stored


def _save(report: Report, user: User, verb: str) -> Report:
    report.version += 1
    report.saved_by = user.username
    report.save()
    _note(user, verb, report)
    return report


def create(user: User, project: Project | None, title: str, text: str = "") -> Report:
    """Raises InvalidInput and PermissionDenied."""
    report = Report(project=project_for(user, project), owner=user, saved_by=user.username)
    report.title, report.text = _title_in(title), document.cleaned(text)
    with transaction.atomic():
        report.save()
        _note(user, "created", report)
    return report


def copy(report: Report, user: User) -> Report:
    """Returns a new report with the same text, whose blocks are live."""
    return create(user, report.project, f"Copy of {report}"[:MAX_TITLE], report.text)


def edit(
    report: Report, user: User, version: int, title: str | None = None, text: str | None = None
) -> Report:
    """Saves a title or a text that was written over `version`. Raises InvalidInput and Conflict.

    Blocks that were added since then are kept, at the end.
    """
    title = None if title is None else _title_in(title)
    text = None if text is None else document.cleaned(text)
    with transaction.atomic():
        report = _locked(report)
        if title in (None, report.title) and text in (None, report.text):
            return report
        behind = report.version - version
        if not 0 <= behind <= len(report.additions):
            raise ChangedMeanwhile(report)
        if text is not None:
            added = "\n\n".join(report.additions[len(report.additions) - behind :])
            report.text = document.cleaned(document.appended(text, added)) if added else text
        report.title, report.additions = title or report.title, []
        return _save(report, user, "changed")


@transaction.atomic
def add(report: Report, user: User, block: Block) -> Report:
    """Puts a block at the report's end. Raises InvalidInput and Conflict."""
    report = _locked(report)
    report.text = document.cleaned(document.appended(report.text, block.source))
    report.additions.append(block.source)
    return _save(report, user, "added to")


def freeze(report: Report, user: User, version: int | None = None) -> Report:
    """Stores what each block now shows the user, for good. Raises Conflict.

    `version` is the one that the user has read, if any.
    """
    if report.frozen_at:
        raise Conflict("The report is frozen already.")
    if version not in (None, report.version):
        raise ChangedMeanwhile(report)
    blocks = document.blocks_in(report.text)
    figures = selectors.all_figures(report, blocks, user)
    for block in blocks:
        if error := figures[block.key].error:
            raise Conflict(f"Mend or remove the block on line {block.line} first. {error}")
    folder = f"{report.folder}/{secrets.token_hex(8)}"
    try:
        frozen = [_frozen_block(report, key, figure, folder) for key, figure in figures.items()]
        with transaction.atomic():
            stored = _locked(report)
            if stored.version != report.version:
                raise ChangedMeanwhile(stored)
            FrozenBlock.objects.bulk_create(frozen, batch_size=1)
            stored.frozen_at = timezone.now()
            return _save(stored, user, "froze")
    except BaseException:
        discard(folder)
        raise


def _frozen_block(report: Report, key: str, figure: Figure, folder: str) -> FrozenBlock:
    """Copies the figure's files, which would otherwise go with their run."""
    files = {}
    for name, file in figure.files.items():
        copied = f"{folder}/{key}-{name}.{file.content_type.partition('/')[2]}"
        try:
            store().put(copied, io.BytesIO(file.read()))
        except FileNotFoundError:
            raise Conflict("A file that the report shows has just been deleted.") from None
        files[name] = (copied, file.content_type)
    shown = {"html": figure.html, "data": figure.data, "projects": list(figure.projects)}
    return FrozenBlock(report=report, key=key, files=files, **shown)


@transaction.atomic
def delete(report: Report, user: User) -> None:
    report = Report.objects.select_for_update().get(pk=report.pk)
    _note(user, "deleted", report)
    discard(report.folder)
    report.delete()
