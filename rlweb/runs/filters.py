"""One filter set for the list page, comparisons, exports and REST."""

from typing import Any

import django_filters
from django import forms
from django.db.models import Q, QuerySet

from rlweb.accounts.access import ProjectFilter
from rlweb.runs.models import Run, State
from rlweb.runs.selectors import search


class SearchField(forms.CharField):
    among: QuerySet[Run]

    def clean(self, value: Any) -> Any:
        try:
            return search.parse(super().clean(value), self.among)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class SearchFilter(django_filters.CharFilter):
    field_class = SearchField

    def filter(self, qs: QuerySet[Run], value: Q) -> QuerySet[Run]:
        return qs.filter(value)


class FlagField(forms.NullBooleanField):
    """Refuses what is neither true nor false, which Django would take for no filter."""

    widget = forms.TextInput

    def to_python(self, value: Any) -> Any:
        flag = super().to_python(value)
        if flag is None and value not in self.empty_values:
            raise forms.ValidationError("Expected true or false.")
        return flag


class FlagFilter(django_filters.BooleanFilter):
    field_class = FlagField


class RunFilter(ProjectFilter):
    q = SearchFilter(
        max_length=500,
        label="Words in the name, and conditions such as training.lr < 0.001 or tag = baseline",
    )
    state = django_filters.ChoiceFilter(choices=State.choices, empty_label="Any state")
    archived = FlagFilter("is_archived", label="By default, both kinds")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.filters["q"].field.among = self.queryset

    class Meta:
        model = Run
        fields = ("state", "algorithm", "env")
