from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.artifacts.downloads import download
from rlweb.runs.models import Checkpoint, Job
from rlweb.runs.selectors.checkpoints import checkpoint_or_404, checkpoints_of_run
from rlweb.runs.selectors.retention import standings_of
from rlweb.runs.selectors.runs import run_or_404
from rlweb.runs.services import checkpoints, trust
from rlweb.web.rest import Detail, ErrorsAsJson, Options, SpecParser


class CheckpointSerializer(serializers.ModelSerializer[Checkpoint]):
    run = serializers.IntegerField(source="job.run_id")
    pinned = serializers.BooleanField(source="is_pinned")
    trusted = serializers.BooleanField(source="is_trusted")
    superseded = serializers.BooleanField(source="is_superseded")
    win_rate = serializers.FloatField(source="progress.win_rate", allow_null=True)
    replay_buffer_size = serializers.IntegerField(
        source="buffer_size", help_text="In bytes. Only a run's latest checkpoint has a buffer."
    )

    class Meta:
        model = Checkpoint
        fields = (
            *("id", "run", "iteration", "env_steps", "return_mean"),
            *("path", "size", "pinned", "trusted", "superseded", "created_at"),
            *("win_rate", "replay_buffer_size"),
        )


class ListedCheckpointSerializer(CheckpointSerializer):
    rank = serializers.SerializerMethodField(
        help_text="Its place among the run's, from 1. Null if it has no score over a full window."
    )
    modules = serializers.SerializerMethodField(help_text="Those that have weights.")

    class Meta(CheckpointSerializer.Meta):
        fields = (*CheckpointSerializer.Meta.fields, "rank", "modules")  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._jobs: dict[int, Job] = {}
        self._ranks: dict[Checkpoint, int | None] = {}

    def get_modules(self, checkpoint: Checkpoint) -> list[str]:
        # They share one object for each job, so that its spec is read and parsed once.
        checkpoint.job = self._jobs.setdefault(checkpoint.job_id, checkpoint.job)
        return checkpoint.networks

    def get_rank(self, checkpoint: Checkpoint) -> int | None:
        if not self._ranks:
            self._ranks = {one.checkpoint: one.rank for one in standings_of(checkpoint.run)}
        return self._ranks.get(checkpoint)


class PinOptions(Options):
    pinned = serializers.BooleanField(required=False)
    trusted = serializers.ChoiceField([True], required=False, help_text="For an administrator.")


class CheckpointList(generics.ListAPIView[Checkpoint]):
    """A run's checkpoints, oldest first."""

    serializer_class = ListedCheckpointSerializer
    queryset = Checkpoint.objects.none()

    def get_queryset(self) -> QuerySet[Checkpoint]:
        return checkpoints_of_run(run_or_404(self.request, self.kwargs["pk"]))

    @extend_schema(request=None, responses={202: Detail, 409: Detail})
    def post(self, request: Request, pk: int) -> Response:
        """Ask a running run for one."""
        checkpoints.request_save(run_or_404(request, pk))
        detail = "One is saved after the current iteration, and pinned."
        return Response({"detail": detail}, status.HTTP_202_ACCEPTED)


class CheckpointDetail(APIView):
    parser_classes = (SpecParser,)

    @extend_schema(responses=CheckpointSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """One checkpoint."""
        return Response(CheckpointSerializer(checkpoint_or_404(request, pk)).data)

    @extend_schema(request={"application/json": PinOptions}, responses=CheckpointSerializer)
    def patch(self, request: Request, pk: int) -> Response:
        """Pin it, so that it is kept whatever is saved later, or unpin it; or trust it."""
        checkpoint = checkpoint_or_404(request, pk)
        options = PinOptions.given(request.data)
        if "trusted" in options:
            trust.mark_trusted(user_of(request), checkpoint)
        if "pinned" in options:
            checkpoints.pin(checkpoint, is_pinned=options["pinned"])
        return Response(CheckpointSerializer(checkpoint).data)

    @extend_schema(responses={204: None, 409: Detail})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete it, with its evaluations and exports."""
        checkpoints.delete(checkpoint_or_404(request, pk), user_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)


class CheckpointFile(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    def get(self, request: Request, pk: int) -> FileResponse:
        """A zip of RLlib's checkpoint folder."""
        checkpoint = checkpoint_or_404(request, pk)
        name = checkpoint.path.rpartition("/")[2]
        return download(checkpoint.path, f"run-{checkpoint.run.pk}-{name}")
