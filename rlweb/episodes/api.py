from dataclasses import asdict
from typing import Any

from django.db.models import prefetch_related_objects
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.episodes import export, selectors
from rlweb.episodes.filters import EpisodeQuery, ScopeQuery, scope_of
from rlweb.episodes.models import AgentEpisode, Episode
from rlweb.episodes.search import Search
from rlweb.episodes.totals import Scope
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web import tables
from rlweb.web.parameters import refuse_unused
from rlweb.web.queries import is_an_id
from rlweb.web.rest import (
    BAD_CURSOR,
    Errors,
    ErrorsAsJson,
    FiniteField,
    KeyPagination,
    SupersededQuery,
)


class WithReturn(serializers.ModelSerializer[Any]):
    """Adds the field `return`, which is a keyword and cannot be declared like the others."""

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {"return": FiniteField(source="total_return")}


class AgentSerializer(WithReturn):
    info = serializers.DictField(child=serializers.FloatField())

    class Meta:
        model = AgentEpisode
        fields = ("agent", "module", "steps", "joined", "left", "info")


class EpisodeSerializer(WithReturn):
    agents = AgentSerializer(many=True)
    superseded = serializers.BooleanField(source="is_superseded")

    class Meta:
        model = Episode
        fields = (
            "id",
            "number",
            "iteration",
            "env_steps",
            "length",
            "evaluation",
            "truncated",
            "superseded",
            "agents",
        )


class EpisodePage(serializers.Serializer[Any]):
    results = EpisodeSerializer(many=True)
    next = serializers.URLField(allow_null=True)


class ListQuery(EpisodeQuery):
    format = serializers.ChoiceField(
        ["json", *tables.FORMATS], default="json", help_text="A file has a row for each agent."
    )
    limit = serializers.CharField(required=False, help_text="The size of a page, up to 1,000.")
    cursor = serializers.CharField(required=False, help_text="As it stands in `next`.")


class EpisodeList(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(
        operation_id="runs_episodes_list",
        parameters=[ListQuery],
        responses={(200, "application/json"): EpisodePage, **tables.REPLIES, 400: Errors},
    )
    def get(self, request: Request, pk: int) -> HttpResponseBase:
        """A run's finished episodes, oldest first. A return that is not finite is null."""
        run = run_or_404(request, pk)
        query = ListQuery.given(request.query_params)
        kind = query.pop("format")
        cursor = query.pop("cursor", "")
        query.pop("limit", None)
        if kind != "json":
            refuse_unused(request.query_params, ("limit", "cursor"), "a file holds every episode")
            return tables.response(export.table_of(run, query), kind, f"episodes of run {run.pk}")
        after = run.episodes.filter(pk=int(cursor)).first() if is_an_id(cursor) else None
        if cursor and not after:
            raise serializers.ValidationError({"cursor": [BAD_CURSOR]})
        size = KeyPagination().get_page_size(request) or KeyPagination.page_size
        found = Search(run, query).page(query.get("sort", "number"), size + 1, after)
        page = found[:size]
        prefetch_related_objects(page, "agents", "infos", "job")
        here = request.build_absolute_uri()
        more = replace_query_param(here, "cursor", page[-1].pk) if found[size:] else None
        return Response(EpisodePage({"results": page, "next": more}).data)


class EpisodeDetail(APIView):
    @extend_schema(parameters=[SupersededQuery], responses=EpisodeSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """One episode, by its id, whether or not it is superseded."""
        return Response(EpisodeSerializer(selectors.episode_or_404(user_of(request), pk)).data)


def _scope(request: Request, pk: int) -> Scope:
    return scope_of(run_or_404(request, pk), ScopeQuery.given(request.query_params))


class MatchupSerializer(serializers.Serializer[Any]):
    module = serializers.CharField()
    opponent = serializers.CharField()
    games = serializers.IntegerField()
    episodes = serializers.IntegerField(help_text="Of more than two teams, one has several games.")
    wins = serializers.IntegerField()
    draws = serializers.IntegerField()
    losses = serializers.IntegerField()
    win_rate = serializers.FloatField()
    interval = serializers.ListField(
        child=serializers.FloatField(),
        help_text="At 95%. It allows for games that share an episode.",
    )


class Matchups(serializers.Serializer[Any]):
    matchups = MatchupSerializer(many=True)


class MatchupList(APIView):
    @extend_schema(parameters=[ScopeQuery], responses={200: Matchups, 400: Errors})
    def get(self, request: Request, pk: int) -> Response:
        """Wins, draws and losses of each module against each that it has met.

        Where a module met itself, they are those of the first seat.
        """
        return Response(Matchups({"matchups": _scope(request, pk).tally().matchups}).data)


class RatingList(APIView):
    @extend_schema(parameters=[ScopeQuery], responses={200: OpenApiTypes.OBJECT, 400: Errors})
    def get(self, request: Request, pk: int) -> Response:
        """Bradley-Terry ratings on the Elo scale, over time. `anchor` is rated 1000."""
        ratings, anchor = selectors.ratings_in(_scope(request, pk))
        return Response({"ratings": list(map(asdict, ratings)), "anchor": anchor})


class ReturnList(APIView):
    @extend_schema(parameters=[ScopeQuery], responses={200: OpenApiTypes.OBJECT, 400: Errors})
    def get(self, request: Request, pk: int) -> Response:
        """Episodes and mean returns by agent, by module, and by each pairing of the two."""
        return Response(asdict(selectors.returns_in(_scope(request, pk).tally())))
