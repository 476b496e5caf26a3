from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest

from rlweb.accounts import audit
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project
from rlweb.accounts.scoped_admin import InProjects
from rlweb.packages import services
from rlweb.packages.models import Package


@admin.register(Package)
class PackageAdmin(InProjects[Package]):
    """A package is brought, and a folder registered, on the Code page, which checks it."""

    list_display = ("name", "project", "folder")
    search_fields = ("name", "folder")
    readonly_fields = ("name", "project", "folder")
    actions = ("forget_folder",)

    @admin.action(description="Stop reading the selected packages' folders", permissions=["change"])
    def forget_folder(self, request: HttpRequest, packages: QuerySet[Package]) -> None:
        for package in packages.exclude(folder=""):
            what = f"the package {package}, to read its folder no more"
            audit.note(user_of(request), "changed", what, package.project)
        self.message_user(request, f"{packages.update(folder='')} now keep only their snapshots.")

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Lists the packages that are still in use. Django's own would list every run."""
        run_counts = {
            package: package.snapshots.aggregate(n=Count("runs"))["n"] for package in objs
        }
        protected = [
            f"{package} is the code of {count:,} runs, counting deleted ones that are still kept"
            for package, count in run_counts.items()
            if count
        ]
        protected += [
            f"{package} is the code of {count:,} scripts"
            for package in objs
            if (count := Project.objects.filter(scripts__job__snapshot__package=package).count())
        ]
        return [f"{package}, with its snapshots" for package in objs], {}, set(), protected

    def delete_model(self, request: HttpRequest, obj: Package) -> None:
        services.delete(obj, user_of(request))
