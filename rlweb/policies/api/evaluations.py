from dataclasses import asdict
from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse, JsonResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.artifacts.downloads import download
from rlweb.policies import selectors, services
from rlweb.policies.distributions import distribution_of
from rlweb.policies.models import OnnxModel
from rlweb.policies.snippet import snippet_of
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import checkpoint_or_404
from rlweb.runs.services.actions import stop_job
from rlweb.web import numbers
from rlweb.web.rest import Errors, ErrorsAsJson, NewestFirst, Options, SpecParser, finite
from trainer.report.agent_groups import MAX_AGENTS
from trainer.report.job_kinds import JobKind
from trainer.spec.blocks.checkpoints import MAX_REPLAYS
from trainer.spec.fields.field_overrides import MAX_SEED

MAX_EPISODES = 10_000


class EvaluationOptions(Options):
    episodes = numbers.IntegerField(min_value=1, max_value=MAX_EPISODES, default=100)
    seed = numbers.IntegerField(
        min_value=0,
        max_value=MAX_SEED,
        default=0,
        help_text="Of the first episode. Each next one takes the next.",
    )
    explore = serializers.BooleanField(
        default=False, help_text="Draw actions as in training, rather than take the best."
    )
    opponent = serializers.CharField(
        default="", help_text="In self-play, the one module to play against. By default, the pool."
    )


class ReplayOptions(EvaluationOptions):
    episodes = numbers.IntegerField(min_value=1, max_value=MAX_REPLAYS, default=1)
    seed = numbers.IntegerField(
        min_value=0,
        max_value=MAX_SEED,
        required=False,
        help_text="Of the first episode. By default, the first seeds that show a trained module.",
    )
    modules = serializers.DictField(
        child=serializers.CharField(max_length=500),
        required=False,
        help_text="For an agent's name or a pattern such as red_*, the module that plays it.",
    )

    def validate_modules(self, modules: dict[str, str]) -> dict[str, str]:
        if len(modules) > MAX_AGENTS or not all(0 < len(name) <= 500 for name in modules):
            message = f"Give at most {MAX_AGENTS:,} names or patterns, of 1 to 500 characters."
            raise serializers.ValidationError(message)
        return modules


class ExportOptions(Options):
    module = serializers.CharField(default="", help_text="It may be left out if there is only one.")


class UseSerializer(serializers.ModelSerializer[Job]):
    checkpoint = serializers.IntegerField(source="start_checkpoint_id", allow_null=True)

    class Meta:
        model = Job
        fields = ("id", "checkpoint", "state", "reason", "own_traceback", "options")


class EvaluationSerializer(UseSerializer):
    distribution = serializers.SerializerMethodField()
    episodes = serializers.SerializerMethodField()

    class Meta(UseSerializer.Meta):
        fields = (*UseSerializer.Meta.fields, "distribution", "episodes")  # type: ignore[assignment]

    def get_distribution(self, job: Job) -> dict[str, Any] | None:
        found = distribution_of(job)
        return asdict(found) if found else None

    def get_episodes(self, job: Job) -> list[dict[str, Any]]:
        fields = ("seed", "length", "truncated", "agents", "game")
        return [
            {name: getattr(episode, name) for name in fields}
            | {"return": finite(episode.stored_return)}
            for episode in job.outcomes.all()
        ]


class OnnxModelSerializer(serializers.ModelSerializer[OnnxModel]):
    snippet = serializers.SerializerMethodField()

    class Meta:
        model = OnnxModel
        fields = (
            "size",
            "description",
            "observations",
            "differing",
            "largest_difference",
            "snippet",
        )

    def get_snippet(self, model: OnnxModel) -> str:
        return snippet_of(model)


class ExportSerializer(UseSerializer):
    model = OnnxModelSerializer(allow_null=True)

    class Meta(UseSerializer.Meta):
        fields = (*UseSerializer.Meta.fields, "model")  # type: ignore[assignment]


class Uses(generics.GenericAPIView[Job]):
    queryset = Job.objects.none()
    parser_classes = (SpecParser,)
    pagination_class = NewestFirst
    kind: JobKind

    def get_queryset(self) -> QuerySet[Job]:
        found = selectors.uses_of(user_of(self.request)).filter(kind=self.kind)
        if "checkpoint" not in self.kwargs:
            return found
        return found.filter(
            start_checkpoint=checkpoint_or_404(self.request, self.kwargs["checkpoint"])
        )


class Evaluations(Uses):
    kind, serializer_class = Job.Kind.EVALUATE, EvaluationSerializer


class EvaluationList(Evaluations, generics.ListAPIView[Job]):
    """A checkpoint's evaluations."""

    @extend_schema(
        request={"application/json": EvaluationOptions},
        responses={201: EvaluationSerializer, 400: Errors},
    )
    def post(self, request: Request, checkpoint: int) -> Response:
        """Play a checkpoint for some episodes, through the run's connectors."""
        options = EvaluationOptions.given(request.data)
        job = services.play(
            user_of(request), checkpoint_or_404(request, checkpoint), self.kind, **options
        )
        return Response(EvaluationSerializer(job).data, status.HTTP_201_CREATED)


class EvaluationDetail(Evaluations, generics.RetrieveAPIView[Job]):
    """An evaluation, with the episodes that it has played so far."""


class EvaluationStop(Evaluations):
    @extend_schema(request=None)
    def post(self, request: Request, pk: int) -> Response:
        """The episodes that have been played are kept."""
        stop_job(job := self.get_object(), user_of(request))
        return Response(EvaluationSerializer(job).data)


class Exports(Uses):
    kind, serializer_class = Job.Kind.EXPORT, ExportSerializer


class ExportList(Exports, generics.ListAPIView[Job]):
    """A checkpoint's exports."""

    @extend_schema(
        request={"application/json": ExportOptions}, responses={201: ExportSerializer, 400: Errors}
    )
    def post(self, request: Request, checkpoint: int) -> Response:
        """Write a module, with its connectors, as one ONNX file, and try it on ONNX Runtime."""
        options = ExportOptions.given(request.data)
        job = services.export(user_of(request), checkpoint_or_404(request, checkpoint), **options)
        return Response(ExportSerializer(job).data, status.HTTP_201_CREATED)


class ExportDetail(Exports, generics.RetrieveAPIView[Job]):
    """An export. `model` is null until it has finished."""


def _model_or_404(request: Request, pk: int) -> OnnxModel:
    return get_object_or_404(OnnxModel, job=pk, job__in=selectors.uses_of(user_of(request)))


class ExportFile(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    def get(self, request: Request, pk: int) -> FileResponse:
        """The ONNX file."""
        model = _model_or_404(request, pk)
        return download(model.path, str(model))


class ExportDescription(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, pk: int) -> JsonResponse:
        """The JSON file that describes its inputs and outputs."""
        model = _model_or_404(request, pk)
        headers = {"Content-Disposition": f'attachment; filename="{model.stem}.json"'}
        return JsonResponse(model.description, json_dumps_params={"indent": 2}, headers=headers)
