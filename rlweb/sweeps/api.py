from typing import Any

from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from rlweb.accounts.access import ProjectFilter
from rlweb.accounts.authentication import user_of
from rlweb.runs.api import LaunchQuery
from rlweb.sweeps import selectors, services
from rlweb.sweeps.models import Sweep
from rlweb.web.rest import Detail, Errors, NewestFirst, Options, SpecParser


class SweepSerializer(serializers.ModelSerializer[Sweep]):
    project = serializers.CharField()
    state = serializers.CharField()
    runs = serializers.SerializerMethodField(help_text="Those launched so far.")

    class Meta:
        model = Sweep
        fields: tuple[str, ...] = ("id", "name", "state", "runs", "spec", "created_at", "project")

    def get_runs(self, sweep: Sweep) -> list[int]:
        return list(selectors.runs_in(sweep).values_list("pk", flat=True))


class SweepDetailSerializer(SweepSerializer):
    leaderboard = serializers.SerializerMethodField(help_text="The best configuration first.")

    class Meta(SweepSerializer.Meta):
        fields = (*SweepSerializer.Meta.fields, "leaderboard")

    def get_leaderboard(self, sweep: Sweep) -> list[dict[str, Any]]:
        return [
            {
                "configuration": each.configuration.number,
                "rank": each.rank,
                "values": each.configuration.values,
                "runs": [run.pk for run in each.runs],
                "scores": each.scores,
                "mean": each.mean,
                "standard_error": each.standard_error,
                "stopped_early": each.configuration.is_pruned,
                "provisional": each.is_provisional,
                "diverged": each.has_diverged,
                "short_window": each.has_short_window,
                "error": each.configuration.error,
            }
            for each in selectors.standings_of(sweep)
        ]


class MoreSeeds(Options):
    seeds = serializers.IntegerField(min_value=1, max_value=100)
    configuration = serializers.IntegerField(required=False, help_text="By default, the best.")


class Sweeps(generics.GenericAPIView[Sweep]):
    serializer_class: Any = SweepDetailSerializer
    queryset = Sweep.objects.none()
    parser_classes = (SpecParser,)

    def get_queryset(self) -> QuerySet[Sweep]:
        return selectors.sweeps_of(user_of(self.request))


class SweepList(Sweeps, generics.ListAPIView[Sweep]):
    """Sweeps, newest first."""

    serializer_class = SweepSerializer
    pagination_class, filterset_class = NewestFirst, ProjectFilter

    @extend_schema(
        request={"application/json": OpenApiTypes.OBJECT, "application/yaml": OpenApiTypes.OBJECT},
        parameters=[LaunchQuery],
        responses={201: SweepSerializer, 400: Errors},
    )
    def post(self, request: Request) -> Response:
        """Launch a spec that has seeds, variants, lists or ranges."""
        options = LaunchQuery.options_of(request)
        sweep, plan = services.launch(user_of(request), request.data, **options)
        launched = {**SweepSerializer(sweep).data, "warnings": plan.checked.problems.warnings}
        return Response(launched, status.HTTP_201_CREATED)


class SweepDetail(Sweeps, generics.RetrieveAPIView[Sweep]):
    """One sweep, with its leaderboard."""

    @extend_schema(responses={204: None, 409: Detail})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete a sweep that has ended, with its runs."""
        services.delete(self.get_object(), user_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)


class SweepStop(Sweeps):
    @extend_schema(request=None)
    def post(self, request: Request, pk: int) -> Response:
        """Stop all of its runs, and launch no more."""
        services.stop(sweep := self.get_object(), user_of(request))
        return Response(SweepDetailSerializer(sweep).data)


class SweepSeeds(Sweeps):
    @extend_schema(
        request={"application/json": MoreSeeds},
        responses={200: SweepDetailSerializer, 400: Errors, 409: Detail},
    )
    def post(self, request: Request, pk: int) -> Response:
        """Run a configuration on more seeds."""
        sweep, options = self.get_object(), MoreSeeds.given(request.data)
        services.add_seeds(sweep, user_of(request), options["seeds"], options.get("configuration"))
        return Response(SweepDetailSerializer(sweep).data)
