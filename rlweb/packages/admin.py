from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from rlweb.packages import services
from rlweb.packages.models import Package


@admin.register(Package)
class PackageAdmin(admin.ModelAdmin[Package]):
    """A package is brought, and a folder registered, on the Code page, which checks it."""

    list_display = ("name", "folder")
    search_fields = ("name", "folder")
    readonly_fields = ("name", "folder")
    actions = ("forget_folder",)

    @admin.action(description="Stop reading the selected packages' folders", permissions=["change"])
    def forget_folder(self, request: HttpRequest, packages: QuerySet[Package]) -> None:
        self.message_user(request, f"{packages.update(folder='')} now keep only their snapshots.")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        doomed, counts, _, protected = super().get_deleted_objects(objs, request)
        return doomed, counts, set(), protected

    def delete_model(self, request: HttpRequest, obj: Package) -> None:
        services.delete(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Package]) -> None:
        for package in queryset:
            services.delete(package)
