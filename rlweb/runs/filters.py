"""One filter set for the list page and for REST."""

import django_filters
from django.db.models import Q, QuerySet

from rlweb.runs.models import Run, State


class RunFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(
        method="search", max_length=200, label="Words in the name, algorithm, environment or state"
    )
    state = django_filters.ChoiceFilter(choices=State.choices, empty_label="Any state")

    class Meta:
        model = Run
        fields = ("state", "algorithm", "env")

    def search(self, runs: QuerySet[Run], _: str, words: str) -> QuerySet[Run]:
        for word in words.split():
            anywhere = Q(name__icontains=word) | Q(env__icontains=word)
            runs = runs.filter(anywhere | Q(algorithm__iexact=word) | Q(state__iexact=word))
        return runs
