from django.db.models import QuerySet
from django.http import FileResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.artifacts.downloads import download
from rlweb.datasets.models import NAME, DataSet
from rlweb.datasets.selectors import datasets_of
from rlweb.policies import services
from rlweb.policies.api.evaluations import EvaluationOptions, Uses, UseSerializer
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import checkpoint_or_404
from rlweb.runs.services.actions import stop_job
from rlweb.web.rest import Detail, Errors, ErrorsAsJson, NewestFirst


class DataSetJobOptions(EvaluationOptions):
    name = serializers.CharField(
        max_length=100, validators=[NAME], help_text="What a spec gives as offline_data.input_."
    )
    module = serializers.CharField(
        default="", help_text="Whose steps to keep. It may be left out if there is only one."
    )


class DataSetSerializer(serializers.ModelSerializer[DataSet]):
    project = serializers.CharField(
        source="project.name", allow_null=True, help_text="Null for one that is registered for all."
    )
    recording = serializers.DictField(help_text="Where it came from. Empty if it was registered.")

    class Meta:
        model = DataSet
        fields = ("id", "name", "project", "rows", "recording")


class DataSetJobSerializer(UseSerializer):
    dataset = DataSetSerializer(source="recorded.dataset", allow_null=True)

    class Meta(UseSerializer.Meta):
        fields = (*UseSerializer.Meta.fields, "dataset")  # type: ignore[assignment]


class DataSetJobs(Uses):
    kind, serializer_class = Job.Kind.DATASET, DataSetJobSerializer


class DataSetJobList(DataSetJobs, generics.ListAPIView[Job]):
    """The jobs that record a data set from a checkpoint, or have."""

    @extend_schema(
        request={"application/json": DataSetJobOptions},
        responses={201: DataSetJobSerializer, 400: Errors},
    )
    def post(self, request: Request, checkpoint: int) -> Response:
        """Play a checkpoint, and keep one module's steps as a data set of the run's project."""
        found = checkpoint_or_404(request, checkpoint)
        options = DataSetJobOptions.given(request.data)
        job = services.record_data_set(user_of(request), found, **options)
        return Response(DataSetJobSerializer(job).data, status.HTTP_201_CREATED)


class DataSetJobDetail(DataSetJobs, generics.RetrieveAPIView[Job]):
    """Such a job. `dataset` is null until it has finished."""


class DataSetJobStop(DataSetJobs):
    @extend_schema(request=None)
    def post(self, request: Request, pk: int) -> Response:
        """Nothing that it has played is kept."""
        stop_job(job := self.get_object(), user_of(request))
        return Response(DataSetJobSerializer(job).data)


class DataSets(generics.GenericAPIView[DataSet]):
    queryset = DataSet.objects.none()
    serializer_class, pagination_class = DataSetSerializer, NewestFirst

    def get_queryset(self) -> QuerySet[DataSet]:
        return datasets_of(user_of(self.request)).select_related("project")


class DataSetList(DataSets, generics.ListAPIView[DataSet]):
    """The data sets of your projects, and those that are registered for all."""


class DataSetDetail(DataSets, generics.RetrieveAPIView[DataSet]):
    """A data set."""

    @extend_schema(responses={204: None, 409: Detail})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete a recorded one, with its file."""
        services.delete_data_set(self.get_object(), user_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)


class DataSetFile(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    def get(self, request: Request, pk: int) -> FileResponse:
        """A recorded data set's Parquet file."""
        dataset = get_object_or_404(datasets_of(user_of(request)).exclude(project=None), pk=pk)
        return download(dataset.path, dataset.file_name)
