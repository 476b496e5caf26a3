from django.contrib import admin
from django.http import HttpRequest

from rlweb.experiments.models import SavedPreset


@admin.register(SavedPreset)
class PresetAdmin(admin.ModelAdmin[SavedPreset]):
    """A preset is made and changed in the editor, which checks it."""

    list_display = ("name", "owner", "saved_at")
    list_filter = ("owner",)
    search_fields = ("name",)
    readonly_fields = ("name", "project", "spec", "saved_at")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
