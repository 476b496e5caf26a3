from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from rlweb.accounts.access import ProjectFilter
from rlweb.accounts.authentication import user_of
from rlweb.runs.api.runs import LaunchQuery
from rlweb.sweeps import confirming, costs, importance, leaderboard, progress, selectors, services
from rlweb.sweeps.models import Sweep
from rlweb.web import numbers
from rlweb.web.rest import SPEC_BODY, Detail, Errors, NewestFirst, Options, SpecParser


class SweepSerializer(serializers.ModelSerializer[Sweep]):
    project = serializers.CharField()
    state = serializers.CharField()
    runs = serializers.SerializerMethodField(help_text="Those launched so far.")

    class Meta:
        model = Sweep
        fields: tuple[str, ...] = (
            "id",
            "name",
            "state",
            "runs",
            "spec",
            "created_at",
            "project",
            "tune",
        )

    def get_runs(self, sweep: Sweep) -> list[int]:
        return list(selectors.runs_in(sweep).values_list("pk", flat=True))


class SweepDetailSerializer(SweepSerializer):
    leaderboard = serializers.SerializerMethodField(help_text="The best configuration first.")
    rankings = serializers.SerializerMethodField(
        help_text="For each environment: what ranks it, and whether the lead is more than noise."
    )
    trials = serializers.SerializerMethodField(
        help_text="Those of a Tune experiment, each with its values over time."
    )
    importance = serializers.SerializerMethodField(
        help_text="For each environment: which settings mattered."
    )
    confirmation = serializers.SerializerMethodField(
        help_text="For each environment: how its best two did on fresh seeds."
    )

    class Meta(SweepSerializer.Meta):
        fields = (
            *SweepSerializer.Meta.fields,
            *("leaderboard", "rankings", "trials", "importance", "confirmation"),
        )

    def to_representation(self, sweep: Sweep) -> dict[str, Any]:
        self._boards = leaderboard.leaderboards_of(sweep)
        self._leads = [(board, board.lead()) for board in self._boards]
        return super().to_representation(sweep)

    def get_importance(self, sweep: Sweep) -> list[dict[str, Any]]:
        return [
            {
                "env": board.env,
                "sentence": found.sentence,
                "settings": [
                    {"setting": s.setting, "share": s.share, "beyond_chance": s.is_beyond_chance}
                    for s in found.shares
                ],
            }
            for board, found in importance.importances_of(sweep, self._boards)
        ]

    def get_confirmation(self, sweep: Sweep) -> list[dict[str, Any]]:
        return [
            {
                "env": found.env,
                "state": found.state,
                "sentence": found.sentence,
                "finalists": [_results_of(fresh) for _, fresh in found.finalists],
            }
            for found in confirming.confirmations_of(sweep, self._boards)
        ]

    def get_trials(self, sweep: Sweep) -> list[dict[str, Any]]:
        if not sweep.tune:
            return []
        return [
            {
                "run": trial.run_id,
                "name": trial.run.name,
                "score": trial.score,
                "stages": trial.stages,
            }
            for trial in selectors.trials_in(sweep)
        ]

    def get_rankings(self, sweep: Sweep) -> list[dict[str, Any]]:
        return [
            {
                "env": board.env,
                "metric": board.metric,
                "ranked_by": board.ranked_by,
                "sentence": lead.sentence,
                "best": board.standings[0].configuration.number if lead.is_clear else None,
            }
            for board, lead in self._leads
        ]

    def get_leaderboard(self, sweep: Sweep) -> list[dict[str, Any]]:
        cost_of = {
            cost.configuration: cost.amounts | {"last_score": cost.last_score}
            for board in self._boards
            for cost in costs.costs_of(board)
        }
        return [
            {
                **_results_of(standing),
                "rank": standing.rank,
                "cost": cost_of.get(standing.configuration),
                "pairs_won": standing.pairs_won,
                "within_noise": standing in lead.within_noise,
                "stopped_early": standing.configuration.is_pruned,
                "provisional": standing.is_provisional,
                "diverged": standing.has_diverged,
                "short_window": standing.has_short_window,
                "error": standing.configuration.error,
            }
            for board, lead in self._leads
            for standing in board.standings
        ]


def _results_of(standing: leaderboard.Standing) -> dict[str, Any]:
    return {
        "configuration": standing.configuration.number,
        "values": standing.configuration.values,
        "runs": [run.pk for run in standing.runs],
        "scores": standing.scores,
        "mean": standing.mean,
        "standard_error": standing.standard_error,
        "steps_to_goal": standing.steps,
        "failed": standing.failed,
    }


class SweepProgressSerializer(serializers.Serializer[progress.SweepProgress]):
    state = serializers.CharField()
    runs = serializers.DictField(child=serializers.IntegerField(), help_text="Counts by state.")
    percent_done = serializers.FloatField(help_text="Each of its runs has an equal share.")


class FreshSeeds(Options):
    seeds = numbers.IntegerField(min_value=1, max_value=100, default=confirming.SEEDS)


class MoreSeeds(Options):
    seeds = numbers.IntegerField(min_value=1, max_value=100)
    configuration = numbers.IntegerField(required=False, help_text="By default, the best.")


class Sweeps(generics.GenericAPIView[Sweep]):
    serializer_class: Any = SweepDetailSerializer
    queryset = Sweep.objects.none()
    parser_classes = (SpecParser,)

    def get_queryset(self) -> QuerySet[Sweep]:
        return selectors.sweeps_of(user_of(self.request))


class SweepList(Sweeps, generics.ListAPIView[Sweep]):
    """Sweeps, newest first."""

    serializer_class = SweepSerializer
    pagination_class = NewestFirst
    filterset_class = ProjectFilter

    @extend_schema(
        request=SPEC_BODY,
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


class SweepProgress(Sweeps):
    @extend_schema(responses=SweepProgressSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """Its state, and how far its runs are."""
        return Response(SweepProgressSerializer(progress.sweep_progress(self.get_object())).data)


class SweepStop(Sweeps):
    @extend_schema(request=None)
    def post(self, request: Request, pk: int) -> Response:
        """Stop all of its runs, and launch no more."""
        sweep = self.get_object()
        services.stop(sweep, user_of(request))
        return Response(SweepDetailSerializer(sweep).data)


class SweepSeeds(Sweeps):
    @extend_schema(
        request={"application/json": MoreSeeds},
        responses={200: SweepDetailSerializer, 400: Errors, 409: Detail},
    )
    def post(self, request: Request, pk: int) -> Response:
        """Run a configuration on more seeds."""
        sweep = self.get_object()
        options = MoreSeeds.given(request.data)
        services.add_seeds(sweep, user_of(request), options["seeds"], options.get("configuration"))
        return Response(SweepDetailSerializer(sweep).data)


class SweepConfirm(Sweeps):
    @extend_schema(
        request={"application/json": FreshSeeds},
        responses={200: SweepDetailSerializer, 400: Errors, 409: Detail},
    )
    def post(self, request: Request, pk: int) -> Response:
        """Run the best two configurations of a sweep that has ended on fresh seeds."""
        sweep = self.get_object()
        services.confirm(sweep, user_of(request), FreshSeeds.given(request.data)["seeds"])
        return Response(SweepDetailSerializer(sweep).data)
