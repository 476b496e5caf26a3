from django.db.models import QuerySet
from django.http import FileResponse, Http404
from django.shortcuts import get_object_or_404
from django.urls import reverse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.artifacts.downloads import download
from rlweb.policies import selectors, services
from rlweb.policies.api.evaluations import ReplayOptions, Uses, UseSerializer
from rlweb.policies.models import Replay
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import checkpoint_or_404
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.rest import Detail, Errors, ErrorsAsJson


class ReplaySerializer(serializers.ModelSerializer[Replay]):
    video = serializers.SerializerMethodField(help_text="The path of a WebM file, if any.")
    trace = serializers.SerializerMethodField(
        help_text="The path of its actions, rewards and estimates."
    )

    class Meta:
        model = Replay
        fields = ("id", "seed", "length", "agents", "note", "video", "trace")

    def get_video(self, replay: Replay) -> str | None:
        return reverse("replay-file", args=[replay.pk, "video"]) if replay.video else None

    def get_trace(self, replay: Replay) -> str:
        return reverse("replay-file", args=[replay.pk, "trace"])


class RecordingSerializer(UseSerializer):
    iteration = serializers.IntegerField(source="start_iteration")
    episodes = ReplaySerializer(source="replays", many=True)

    class Meta(UseSerializer.Meta):
        fields = (*UseSerializer.Meta.fields, "iteration", "episodes")  # type: ignore[assignment]


class Recordings(Uses):
    kind, serializer_class = Job.Kind.REPLAY, RecordingSerializer


class RecordingList(Recordings, generics.ListAPIView[Job]):
    """A checkpoint's recordings."""

    @extend_schema(
        request={"application/json": ReplayOptions},
        responses={201: RecordingSerializer, 400: Errors},
    )
    def post(self, request: Request, checkpoint: int) -> Response:
        """Record episodes: a video of each, and what each agent did and was paid."""
        options = ReplayOptions.given(request.data)
        job = services.record_replays(
            user_of(request), checkpoint_or_404(request, checkpoint), **options
        )
        return Response(RecordingSerializer(job).data, status.HTTP_201_CREATED)


class RunRecordingList(Recordings, generics.ListAPIView[Job]):
    """A run's recordings, those of checkpoints that are no longer kept among them."""

    def get_queryset(self) -> QuerySet[Job]:
        run = run_or_404(self.request, self.kwargs["pk"])
        return super().get_queryset().filter(run=run).prefetch_related("replays")


class RecordingDetail(Recordings, generics.RetrieveAPIView[Job]):
    """A recording, with the episodes that it has so far."""

    @extend_schema(responses={204: None, 409: Detail})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete it, with its files."""
        services.delete_recording(self.get_object(), user_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)


class ReplayFile(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(
        responses={
            (200, "video/webm"): OpenApiTypes.BINARY,
            (200, "application/json"): OpenApiTypes.OBJECT,
        }
    )
    def get(self, request: Request, pk: int, part: str) -> FileResponse:
        """A recorded episode's `video` or `trace`."""
        replay = get_object_or_404(Replay, pk=pk, job__in=selectors.uses_of(user_of(request)))
        if not (path := {"video": replay.video, "trace": replay.trace}.get(part)):
            raise Http404
        return download(path, f"replay-{pk}.{path.rpartition('.')[2]}")
