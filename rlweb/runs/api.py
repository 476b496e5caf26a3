from typing import Any

from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiExample, extend_schema, extend_schema_field
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from rlweb.accounts.authentication import user_of
from rlweb.runs import selectors, services
from rlweb.runs.filters import RunFilter
from rlweb.runs.models import Run
from rlweb.web.rest import Detail, Errors, FiniteField, KeyPagination, SpecParser


class BundleSerializer(serializers.Serializer[Any]):
    role = serializers.CharField()
    resources = serializers.DictField(child=serializers.FloatField())


class CheckpointSerializer(serializers.Serializer[Any]):
    iteration = serializers.IntegerField()
    env_steps = serializers.IntegerField()
    path = serializers.CharField(help_text="Relative to the data folder.")
    size = serializers.IntegerField()


class RunSerializer(serializers.ModelSerializer[Run]):
    bundles = serializers.SerializerMethodField()
    checkpoints = serializers.SerializerMethodField()
    return_mean = FiniteField()
    best_return = FiniteField()

    class Meta:
        model = Run
        fields = (
            *("id", "name", "state", "reason", "spec", "bundles", "seed", "created_at"),
            *("iteration", "env_steps", "wall_time", "episode_count"),
            *("return_mean", "best_return", "checkpoints"),
        )

    @extend_schema_field(BundleSerializer(many=True))
    def get_bundles(self, run: Run) -> Any:
        return run.job.bundles if run.job else []

    @extend_schema_field(CheckpointSerializer(many=True))
    def get_checkpoints(self, run: Run) -> Any:
        saved = [checkpoint for job in run.jobs.all() for checkpoint in job.checkpoints.all()]
        return CheckpointSerializer(saved, many=True).data


class ActorSerializer(BundleSerializer):
    node = serializers.CharField()
    bundle = serializers.IntegerField(allow_null=True)


class RunDetailSerializer(RunSerializer):
    """With what the job found once it had built the Algorithm. Until then, those are empty."""

    outside = BundleSerializer(source="job.outside", many=True)
    nodes = serializers.ListField(source="job.nodes", child=serializers.CharField())
    actors = ActorSerializer(source="job.actors", many=True)
    versions = serializers.DictField(source="job.versions", child=serializers.CharField())
    effective_config = serializers.DictField(source="job.effective_config")
    layers = serializers.DictField(source="job.layers")
    own_traceback = serializers.CharField(source="job.own_traceback")

    class Meta(RunSerializer.Meta):
        fields = (  # type: ignore[assignment]
            *RunSerializer.Meta.fields,
            *("outside", "nodes", "actors", "versions", "effective_config", "layers"),
            "own_traceback",
        )


class LaunchQuery(serializers.Serializer[Any]):
    anyway = serializers.BooleanField(
        default=False, help_text="On an autoscaling cluster, launch even if it does not fit."
    )


class LaunchedSerializer(RunSerializer):
    warnings = serializers.DictField(child=serializers.ListField(child=serializers.CharField()))

    class Meta(RunSerializer.Meta):
        fields = (*RunSerializer.Meta.fields, "warnings")  # type: ignore[assignment]


class StopSerializer(serializers.Serializer[Any]):
    force = serializers.BooleanField(default=False, help_text="End at once, with no checkpoint.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if unknown := self.initial_data.keys() - self.fields.keys():
            raise serializers.ValidationError(dict.fromkeys(unknown, "The only option is force."))
        return attrs


class NewestFirst(KeyPagination):
    ordering = "-id"


class Runs(generics.GenericAPIView[Run]):
    serializer_class = RunSerializer
    queryset = Run.objects.none()

    def get_queryset(self) -> QuerySet[Run]:
        return selectors.runs_of(user_of(self.request)).prefetch_related("jobs__checkpoints")


EXAMPLE = {
    "algorithm": "PPO",
    "config": {"environment": {"env": "CartPole-v1"}, "env_runners": {"num_env_runners": 0}},
    "stop": {"iterations": 3},
}


class RunList(Runs, generics.ListAPIView[Run]):
    """Runs, newest first."""

    filterset_class = RunFilter
    pagination_class = NewestFirst
    parser_classes = (SpecParser,)

    @extend_schema(
        request={"application/json": OpenApiTypes.OBJECT, "application/yaml": OpenApiTypes.OBJECT},
        parameters=[LaunchQuery],
        responses={201: LaunchedSerializer, 400: Errors},
        examples=[OpenApiExample("A short run", EXAMPLE, request_only=True)],
    )
    def post(self, request: Request) -> Response:
        """Launch a spec."""
        query = LaunchQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        run, plan = services.launch(user_of(request), request.data, **query.validated_data)
        launched = {**RunSerializer(run).data, "warnings": plan.checked.problems.warnings}
        return Response(launched, status.HTTP_201_CREATED)


class RunDetail(Runs, generics.RetrieveAPIView[Run]):
    """One run."""

    serializer_class = RunDetailSerializer

    @extend_schema(responses={204: None, 409: Detail})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete a run that has ended, with all that it stored."""
        services.delete(self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)


class RunStop(Runs):
    parser_classes = (SpecParser,)

    @extend_schema(request={"application/json": StopSerializer}, responses=RunSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Stop after the current iteration, and save a checkpoint."""
        options = StopSerializer(data=request.data or {})
        options.is_valid(raise_exception=True)
        run = self.get_object()
        services.stop(run, f"Stopped by {request.user}.", force=options.validated_data["force"])
        return Response(RunSerializer(run).data)
