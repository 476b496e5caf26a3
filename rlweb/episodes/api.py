from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers

from rlweb.accounts.authentication import user_of
from rlweb.episodes.models import AgentEpisode, Episode
from rlweb.episodes.selectors import episodes_of
from rlweb.runs.selectors import run_or_404
from rlweb.web.rest import FiniteField, SupersededQuery


class WithReturn(serializers.ModelSerializer[Any]):
    """`return` is a keyword, so it cannot be declared like other fields."""

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {"return": FiniteField(source="total_return")}


class AgentSerializer(WithReturn):
    class Meta:
        model = AgentEpisode
        fields = ("agent", "module", "steps")


class EpisodeSerializer(WithReturn):
    agents = AgentSerializer(many=True)
    superseded = serializers.BooleanField(source="is_superseded")

    class Meta:
        model = Episode
        fields = (
            "id",
            "number",
            "iteration",
            "length",
            "evaluation",
            "truncated",
            "superseded",
            "agents",
        )


@extend_schema(parameters=[SupersededQuery])
class EpisodeList(generics.ListAPIView[Episode]):
    """A run's finished episodes, oldest first. A return that is not finite is null."""

    serializer_class = EpisodeSerializer
    queryset = Episode.objects.none()

    def get_queryset(self) -> QuerySet[Episode]:
        run = run_or_404(user_of(self.request), self.kwargs["pk"])
        query = SupersededQuery(data=self.request.query_params)
        query.is_valid(raise_exception=True)
        found = run.episodes.all() if query.validated_data["superseded"] else episodes_of(run)
        return found.prefetch_related("agents", "job")
