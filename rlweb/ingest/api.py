"""The routes that jobs call. A job's token works here and nowhere else."""

import io

from django.contrib.auth.models import AnonymousUser
from django.core.cache import cache
from django.http import FileResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.authentication import TokenAuthentication
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.artifacts.store import store
from rlweb.datasets.models import DataSet
from rlweb.datasets.selectors import usable_in
from rlweb.files.services import receive as receive_outputs
from rlweb.ingest import selectors, services
from rlweb.ingest.hiding import experiment_without_secrets
from rlweb.runs.models import Checkpoint, Job
from rlweb.runs.selectors.checkpoints import replay_buffer_size_for
from rlweb.runs.services import files
from rlweb.scheduler import event_handlers
from rlweb.scripts.models import Script
from rlweb.scripts.services import experiments
from rlweb.scripts.services.algorithms import add_run
from rlweb.web.rest import parsed, query_of
from trainer.report import calls, events
from trainer.report.outputs import OutputBatch, OutputReceipt
from trainer.report.trials import ExperimentBatch
from trainer.spec.building.datasets import named_in

_OTHER_VERSION = (
    "An event is of a kind that this server does not know. "
    "Install the server's version of rlweb where this script or job runs."
)
_LONGEST_JOIN_S = 3600


class StillJoining(exceptions.APIException):
    status_code = 503
    default_detail = "An earlier request is still completing this upload."


class JobToken(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[AnonymousUser, Job]:
        job = selectors.job_with(key)
        if job is None:
            raise exceptions.AuthenticationFailed("No job has this token.")
        if selectors.has_lost_access(job):
            raise exceptions.AuthenticationFailed("Whoever began this run has left its project.")
        return AnonymousUser(), job


@extend_schema(exclude=True)
class ClaimJob(APIView):
    """Gives a job its assignment. It has no token yet, so its ticket is the credential."""

    authentication_classes = ()
    permission_classes = ()

    def post(self, request: Request) -> Response:
        assignment = event_handlers.claim(parsed(calls.Claim, request))
        if assignment is None:
            raise exceptions.PermissionDenied("This ticket is wrong, or has been used.")
        return Response(assignment.model_dump())


class JobView(APIView):
    """The base of the routes that take a job's token."""

    authentication_classes = (JobToken,)
    permission_classes = ()

    @property
    def job(self) -> Job:
        if not isinstance(self.request.auth, Job):
            raise exceptions.NotAuthenticated
        return self.request.auth


@extend_schema(exclude=True)
class Ingest(JobView):
    """Stores a batch of events, and replies with any commands for the job."""

    def post(self, request: Request) -> Response:
        job = self.job
        try:
            batch = parsed(calls.Batch, request)
        except exceptions.ValidationError as error:
            if "expected tags" in str(error.detail):  # Pydantic's words for an unknown kind.
                raise exceptions.ValidationError({"events": [_OTHER_VERSION]}) from None
            raise
        return Response(services.store_batch(job, batch).model_dump(exclude_defaults=True))


@extend_schema(exclude=True)
class NewAlgorithm(JobView):
    """A script is about to build an Algorithm."""

    def post(self, request: Request) -> Response:
        job, asked = self.job, parsed(calls.AlgorithmRequest, request)
        return Response({"run": add_run(get_object_or_404(Script, job=job), asked).pk})


@extend_schema(exclude=True)
class ReportExperiment(JobView):
    """Stores what a script's Tune experiment reports, and replies with orders for its trials."""

    def post(self, request: Request) -> Response:
        job, batch = self.job, parsed(ExperimentBatch, request)
        script = get_object_or_404(Script, job=job)
        batch = experiment_without_secrets(job, batch)
        return Response(experiments.store_batch(script, batch).model_dump())


class PartQuery(serializers.Serializer[None]):
    name = serializers.RegexField(events.FILE_NAME)
    offset = serializers.IntegerField(min_value=0, max_value=events.MAX_FILE_BYTES)


@extend_schema(exclude=True)
class UploadPart(JobView):
    """Stores a part of a file. The body is the file's bytes from `offset` on."""

    def post(self, request: Request) -> Response:
        services.admit_upload(self.job)
        query = query_of(PartQuery, request)
        with services.failure_logged(self.job, query["name"]):
            files.receive_part(self.job, query["name"], query["offset"], request)
        return Response(calls.UploadReceipt(is_stored=True).model_dump())


@extend_schema(exclude=True)
class CompleteUpload(JobView):
    """Joins a file's parts, and says whether they had the right size and digest."""

    def post(self, request: Request) -> Response:
        services.admit_upload(self.job)
        sent = parsed(calls.Completion, request).file
        # A large file can outlast the job's timeout, and each retry would begin another copy.
        marker = f"joining:{files.key_of(self.job, sent.name)}"
        if not cache.add(marker, True, _LONGEST_JOIN_S):
            raise StillJoining
        try:
            with services.failure_logged(self.job, sent.name):
                is_stored = files.complete_upload(self.job, sent)
        finally:
            cache.delete(marker)
        return Response(calls.UploadReceipt(is_stored=is_stored).model_dump())


@extend_schema(exclude=True)
class ReportOutputs(JobView):
    """Stores files that the user's code has written, and replies with those to upload first."""

    def post(self, request: Request) -> Response:
        services.admit_upload(self.job)
        wanted = receive_outputs(self.job, parsed(OutputBatch, request).files)
        return Response(OutputReceipt(wanted=wanted).model_dump())


@extend_schema(exclude=True)
class DownloadPart(JobView):
    """Returns the next part of a file that the job starts from, and nothing past its end."""

    def post(self, request: Request) -> FileResponse:
        job = self.job
        asked = parsed(calls.FileRequest, request)
        if asked.dataset:
            key = _data_set_for(job, asked.dataset).path
        else:
            checkpoint = _checkpoint_for(job, asked.checkpoint)
            if asked.is_buffer and not replay_buffer_size_for(job):
                return _file_part(b"")
            key = checkpoint.buffer_path if asked.is_buffer else checkpoint.path
        try:
            part = store().read_part(key, asked.offset, events.PART_BYTES)
        except FileNotFoundError:
            raise exceptions.NotFound(f"{key} is missing from rlweb's stored files.") from None
        return _file_part(part)


def _checkpoint_for(job: Job, pk: int | None) -> Checkpoint:
    """Returns a checkpoint that the job takes weights from, by default the one it starts from."""
    if pk:
        checkpoint = job.warm_start_checkpoints.filter(pk=pk).first()
        missing = f"Checkpoint {pk}, which a module's weights come from, has been deleted."
    else:
        checkpoint = job.start_checkpoint
        missing = "This job starts from no checkpoint."
    if checkpoint is None or not job.is_live:
        raise exceptions.NotFound(missing)
    return checkpoint


def _data_set_for(job: Job, name: str) -> DataSet:
    """Returns a recorded data set that the job's spec names, and that its project may use."""
    run, is_named = job.run, name in named_in(job.parsed_spec).values()
    if not (run and job.is_live and is_named):
        raise exceptions.NotFound(f"This job does not learn from {name}.")
    return get_object_or_404(usable_in(run.project).exclude(project=None), name=name)


def _file_part(data: bytes) -> FileResponse:
    """A FileResponse frees its bytes once they are sent, and not at the next collection."""
    response = FileResponse(io.BytesIO(data), content_type="application/octet-stream")
    response.block_size = 2**20
    return response
