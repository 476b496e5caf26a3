from django.contrib import admin
from django.http import HttpRequest

from rlweb.accounts.authentication import user_of
from rlweb.accounts.scoped_admin import InProjects
from rlweb.experiments import services
from rlweb.experiments.models import SavedPreset


@admin.register(SavedPreset)
class PresetAdmin(InProjects[SavedPreset]):
    """A preset is made and changed in the editor, which checks it."""

    list_display = ("name", "project", "owner", "saved_at")
    list_filter = ("owner",)
    search_fields = ("name",)
    readonly_fields = ("name", "project", "spec", "saved_at")

    def delete_model(self, request: HttpRequest, obj: SavedPreset) -> None:
        services.delete_preset(obj, user_of(request))
