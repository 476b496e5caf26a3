from collections.abc import Iterable

from django.db import connection
from django.db.models import QuerySet
from django.urls import reverse

from rlweb.accounts import access
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.accounts.selectors import changeable_by, projects_of
from rlweb.reports import kinds
from rlweb.reports.document import Block
from rlweb.reports.figures import Figure, File, Reading
from rlweb.reports.models import FrozenBlock, Report
from rlweb.web.errors import Conflict

MAX_BYTES = 100 * 2**20
"""Of a frozen or downloaded report's figures, with their files."""


def reports_of(user: User) -> QuerySet[Report]:
    return Report.objects.filter(project__in=projects_of(user)).select_related("project", "owner")


def open_reports_of(user: User) -> QuerySet[Report]:
    """Returns the reports that the user can add to, the last saved first."""
    reports = reports_of(user).filter(project__in=changeable_by(user), frozen_at=None)
    return reports.order_by("-saved_at")


def report_or_404(request: access.AnyRequest, pk: int) -> Report:
    return access.permitted_or_404(request, reports_of(user_of(request)), pk=pk)


def may_see(user: User, frozen: FrozenBlock) -> bool:
    """Returns whether the user may look into each project whose runs the block shows."""
    visible = projects_of(user).values_list("pk", flat=True)
    return user.is_superuser or set(frozen.projects) <= set(visible)


def figure_of(report: Report, block: Block, user: User) -> Figure:
    """Returns what the block shows this reader."""
    if not report.frozen_at:
        return kinds.draw(block, Reading(user, report.project))
    frozen = report.frozen_blocks.filter(key=block.key).first()
    if frozen is None or not may_see(user, frozen):
        return kinds.refused(block, "It shows runs of a project that is not yours to see.")
    files = {
        name: File(key, content_type, reverse("frozen-file", args=[frozen.pk, name]))
        for name, (key, content_type) in frozen.files.items()
    }
    return Figure(frozen.html, frozen.data, files, frozen.projects)


def all_figures(report: Report, blocks: Iterable[Block], user: User) -> dict[str, Figure]:
    """Returns the figures by their blocks' keys. Raises Conflict as soon as they are too large."""
    figures: dict[str, Figure] = {}
    size = 0
    for block in blocks:
        if block.key in figures:
            continue
        figure = figure_of(report, block, user)
        try:
            size += sum(file.size() for file in figure.files.values())
        except FileNotFoundError:
            figure = kinds.refused(block, "Its file is missing from rlweb's stored files.")
        size += len(figure.html) + len(figure.data)
        if size > MAX_BYTES:
            raise Conflict(
                f"A report that is frozen or downloaded has at most {MAX_BYTES // 2**20} MB of "
                f"figures and videos. This one passes that at the block on line {block.line}."
            )
        figures[block.key] = figure
    return figures


def frozen_keys() -> set[str]:
    """Returns the keys of all frozen reports' files. A backup may ask an older database."""
    if FrozenBlock._meta.db_table not in connection.introspection.table_names():
        return set()
    listings = FrozenBlock.objects.values_list("files", flat=True)
    return {key for files in listings for key, _ in files.values()}
