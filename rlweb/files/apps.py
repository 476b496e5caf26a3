from django.apps import AppConfig
from django.db.models.signals import post_delete


class FilesConfig(AppConfig):
    name = "rlweb.files"

    def ready(self) -> None:
        from rlweb.files import models, services

        post_delete.connect(services.discard_with_row, models.File)
