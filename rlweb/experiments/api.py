from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import ProjectFilter, ProjectQuery, project_in, project_to_plan_in
from rlweb.accounts.authentication import user_of
from rlweb.experiments import downloads, selectors, services
from rlweb.experiments.models import SavedPreset
from rlweb.experiments.presets import presets
from rlweb.packages.selectors import as_a_launch_would_find
from rlweb.runs.selectors import planning
from rlweb.runs.selectors.cloning import spec_to_repeat
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.rest import BytesParser, Errors, ErrorsAsJson, SpecParser, query_of
from trainer.conversion import files
from trainer.spec.validation.module_overrides import as_trained

_FILE = {"application/json": OpenApiTypes.OBJECT, "application/yaml": OpenApiTypes.OBJECT}
_REPLY = {200: OpenApiTypes.OBJECT, 400: Errors}


class PlanView(APIView):
    parser_classes, only_reads = (SpecParser,), True

    @extend_schema(request=_FILE, parameters=[ProjectQuery], responses=_REPLY)
    def post(self, request: Request) -> Response:
        """Check a spec and place its bundles, as `rlweb plan --json` does. Nothing is stored."""
        project = project_to_plan_in(user_of(request), project_in(request))
        packages = as_a_launch_would_find(request.data, project)
        plan = planning.plan(request.data, packages=packages, project=project)
        plan.checked.valid_spec()
        return Response(plan.to_data())


class ConvertQuery(serializers.Serializer[Any]):
    algorithm = serializers.CharField(default="", allow_blank=True)
    env = serializers.CharField(default="", allow_blank=True)


class ConvertView(APIView):
    parser_classes, only_reads = (BytesParser,), True

    @extend_schema(request=_FILE, parameters=[ConvertQuery], responses=_REPLY)
    def post(self, request: Request) -> Response:
        """Turn an older RLlib config into specs, as `rlweb convert --json` does."""
        source: Any = request.data or b""
        return Response(files.to_data(files.convert(source, **query_of(ConvertQuery, request))))


class SpecQuery(serializers.Serializer[Any]):
    format = serializers.ChoiceField(list(downloads.FORMATS), default="yaml")


class RunSpec(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(
        parameters=[SpecQuery],
        responses={
            (200, "application/yaml"): OpenApiTypes.OBJECT,
            (200, "text/x-python"): OpenApiTypes.STR,
        },
    )
    def get(self, request: Request, pk: int) -> HttpResponse:
        """A run's spec, as YAML or as a script that trains it, with its seed, on RLlib alone."""
        run = run_or_404(request, pk)
        extension = query_of(SpecQuery, request)["format"]
        spec = as_trained(run.spec) if extension == "py" else spec_to_repeat(run)
        return downloads.response(spec, extension, run.project, run.seed)


class PresetSerializer(serializers.ModelSerializer[SavedPreset]):
    project = serializers.CharField()

    class Meta:
        model = SavedPreset
        fields = ("id", "name", "spec", "saved_at", "project")


class Presets(generics.GenericAPIView[SavedPreset]):
    serializer_class = PresetSerializer
    queryset = SavedPreset.objects.none()
    parser_classes = (SpecParser,)

    def get_queryset(self) -> QuerySet[SavedPreset]:
        return selectors.saved_presets_of(user_of(self.request))


class PresetList(Presets, generics.ListAPIView[SavedPreset]):
    """Saved presets."""

    filterset_class = ProjectFilter

    @extend_schema(
        request=_FILE, parameters=[ProjectQuery], responses={201: PresetSerializer, 400: Errors}
    )
    def post(self, request: Request) -> Response:
        """Save a spec as a preset, under its name."""
        preset = services.save_preset(user_of(request), request.data, project_in(request))
        return Response(PresetSerializer(preset).data, status.HTTP_201_CREATED)


class BuiltInPreset(serializers.Serializer[Any]):
    name = serializers.CharField(source="slug")
    summary = serializers.CharField()
    spec = serializers.DictField(source="data")


class BuiltInPresetsReply(serializers.Serializer[Any]):
    presets = BuiltInPreset(many=True)


class BuiltInPresets(APIView):
    @extend_schema(responses=BuiltInPresetsReply)
    def get(self, request: Request) -> Response:
        """The presets that come with rlweb."""
        return Response(BuiltInPresetsReply({"presets": list(presets().values())}).data)


class PresetDetail(Presets, generics.RetrieveDestroyAPIView[SavedPreset]):
    """One saved preset."""

    def perform_destroy(self, instance: SavedPreset) -> None:
        services.delete_preset(instance, user_of(self.request))
