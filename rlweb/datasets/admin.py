from typing import Any

from django import forms
from django.contrib import admin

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

    @admin.display(description="columns")
    def column_names(self, dataset: DataSet) -> str:
        return ", ".join(dataset.columns)
