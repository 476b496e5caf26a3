from django.apps import AppConfig


class DataSetsConfig(AppConfig):
    name = "rlweb.datasets"
    label = "library"  # Stored tables, permissions and migrations go by this name.
    verbose_name = "Data sets"
