from django.contrib import admin
from django.http import HttpRequest

from rlweb.accounts.authentication import user_of
from rlweb.accounts.scoped_admin import InProjects
from rlweb.reports import services
from rlweb.reports.models import Report


@admin.register(Report)
class ReportAdmin(InProjects[Report]):
    """A report is written on its own page, which guards against lost changes."""

    list_display = ("title", "project", "owner", "saved_at", "frozen_at")
    list_filter = ("owner", ("frozen_at", admin.EmptyFieldListFilter))
    search_fields = ("title", "text")
    fields = ("title", "project", "owner", "saved_at", "saved_by", "frozen_at", "text")

    def has_change_permission(self, request: HttpRequest, obj: Report | None = None) -> bool:
        return False

    def delete_model(self, request: HttpRequest, obj: Report) -> None:
        services.delete(obj, user_of(request))
