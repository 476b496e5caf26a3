from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from rlweb.accounts.scoped_admin import Recorded
from rlweb.datasets import services
from rlweb.datasets.models import DataSet


class DataSetForm(forms.ModelForm[DataSet]):
    def clean(self) -> dict[str, Any]:
        if "path" in self.cleaned_data:
            self.instance.path = self.cleaned_data["path"]
            services.read_columns(self.instance)
            self.cleaned_data["path"] = self.instance.path
        return self.cleaned_data


@admin.register(DataSet)
class DataSetAdmin(Recorded[DataSet]):
    form = DataSetForm
    list_display = ("name", "path", "rows", "column_names")
    search_fields = ("name", "path")

    def get_queryset(self, request: HttpRequest) -> QuerySet[DataSet]:
        """Recorded data sets belong to their projects, and have a page of their own."""
        return super().get_queryset(request).filter(project=None)

    @admin.display(description="columns")
    def column_names(self, dataset: DataSet) -> str:
        return ", ".join(dataset.columns)
