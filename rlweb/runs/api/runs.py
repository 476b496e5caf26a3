from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiExample, extend_schema, extend_schema_field
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from rlweb.accounts.access import ProjectQuery, may_change, project_in
from rlweb.accounts.authentication import user_of
from rlweb.runs.api.checkpoints import CheckpointSerializer
from rlweb.runs.filters import RunFilter
from rlweb.runs.models import Change, Job, Run
from rlweb.runs.selectors import endpoints, resuming, scores
from rlweb.runs.selectors.runs import progress_of, runs_of, untracked_in
from rlweb.runs.services import actions, changes, labels, resume_and_fork
from rlweb.web.errors import InvalidInput
from rlweb.web.rest import (
    SPEC_BODY,
    Detail,
    Errors,
    FiniteField,
    NewestFirst,
    Options,
    SpecParser,
    query_of,
)


class BundleSerializer(serializers.Serializer[Any]):
    role = serializers.CharField()
    resources = serializers.DictField(child=serializers.FloatField())


class AlertSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField()
    text = serializers.CharField()
    caused_by = serializers.CharField(allow_null=True, default=None, help_text="Another's kind.")


class AddressSerializer(serializers.Serializer[Any]):
    url = serializers.CharField()
    key = serializers.CharField()


class TrafficSerializer(serializers.Serializer[Any]):
    is_waiting = serializers.BooleanField(help_text="No client has called in the last 5 seconds.")
    open_episodes = serializers.IntegerField()
    ended_episodes = serializers.IntegerField()
    expired_episodes = serializers.IntegerField()
    refused = serializers.IntegerField()
    last_refusal = serializers.CharField()


@extend_schema_field(AddressSerializer(allow_null=True))
class AddressField(serializers.ReadOnlyField):
    """A job's address. Its key lets one train the policy, so viewers do not get it."""

    def to_representation(self, value: Job) -> Any:
        address = endpoints.address_of(value)
        request = self.context.get("request")
        is_shown = address and request and may_change(request, value)
        return AddressSerializer(address).data if is_shown else None


@extend_schema_field(TrafficSerializer(allow_null=True))
class TrafficField(serializers.ReadOnlyField):
    """The counts of a job's clients, or null if it serves none."""

    def to_representation(self, value: Job) -> Any:
        return TrafficSerializer(value.serving).data if value.serving else None


class WindowSerializer(serializers.Serializer[Any]):
    episodes = serializers.IntegerField()
    size = serializers.IntegerField()


class RunSerializer(serializers.ModelSerializer[Run]):
    external = AddressField(source="job", help_text="While it serves its policy to simulators.")
    clients = TrafficField(source="job")
    bundles = serializers.SerializerMethodField()
    checkpoints = serializers.SerializerMethodField()
    project = serializers.CharField()
    alerts = AlertSerializer(many=True)
    tags: Any = serializers.StringRelatedField(many=True)
    archived = serializers.BooleanField(source="is_archived")
    forked_from = CheckpointSerializer(allow_null=True)
    return_mean = FiniteField()
    best_return = FiniteField()
    zero_sum = serializers.BooleanField(
        source="is_zero_sum", help_text="The win rate then takes the place of the mean return."
    )
    window = serializers.SerializerMethodField(
        help_text="Of the mean return, or in a zero-sum game of the win rate. Null once it is full."
    )
    percent_done = serializers.SerializerMethodField(
        help_text="Of its nearest budget of steps, iterations or time. Null if it has none."
    )

    class Meta:
        model = Run
        fields = (
            *("id", "name", "state", "reason", "spec", "bundles", "seed", "created_at"),
            *("iteration", "env_steps", "wall_time", "episode_count"),
            *("return_mean", "best_return", "checkpoints", "forked_from", "cloned_from"),
            *("alerts", "episodes_lost", "runner_restarts", "pool", "external", "clients"),
            *("origin", "tags", "notes", "archived", "project"),
            *("zero_sum", "win_rate", "best_win_rate", "window"),
            *("algorithm", "env", "percent_done"),
        )

    def get_percent_done(self, run: Run) -> float | None:
        progress = progress_of(run)
        return progress.percent if progress else None

    @extend_schema_field(WindowSerializer(allow_null=True))
    def get_window(self, run: Run) -> Any:
        window = scores.headline_of(run).window
        return WindowSerializer(window).data if window else None

    @extend_schema_field(BundleSerializer(many=True))
    def get_bundles(self, run: Run) -> Any:
        return run.job.bundles if run.job else []

    @extend_schema_field(CheckpointSerializer(many=True))
    def get_checkpoints(self, run: Run) -> Any:
        saved = [checkpoint for job in run.jobs.all() for checkpoint in job.checkpoints.all()]
        return CheckpointSerializer(
            sorted(saved, key=lambda checkpoint: checkpoint.pk), many=True
        ).data


class ActorSerializer(BundleSerializer):
    node = serializers.CharField()
    bundle = serializers.IntegerField(allow_null=True)


class JobSerializer(serializers.ModelSerializer[Job]):
    class Meta:
        model = Job
        fields = ("id", "state", "reason", "start_iteration", "superseded_after", "submission_id")


class FastPathSerializer(serializers.Serializer[Any]):
    used = serializers.ListField(child=serializers.CharField())
    not_used = serializers.DictField(child=serializers.CharField(), help_text="Reasons, by part.")


class ChangeSerializer(serializers.ModelSerializer[Change]):
    before = serializers.JSONField(allow_null=True)
    after = serializers.JSONField(allow_null=True)
    state = serializers.CharField(help_text="pending, applied or refused.")

    class Meta:
        model = Change
        fields = (
            *("id", "by", "created_at", "path", "module", "before", "after", "state", "note"),
            *("iteration", "env_steps", "first_iteration"),
        )


class RunDetailSerializer(RunSerializer):
    """With what the job found once it had built the Algorithm. Until then, those are empty."""

    outside = BundleSerializer(source="job.outside", many=True)
    nodes = serializers.ListField(source="job.nodes", child=serializers.CharField())
    actors = ActorSerializer(source="job.actors", many=True)
    versions = serializers.DictField(source="job.versions", child=serializers.CharField())
    effective_config = serializers.DictField(source="job.effective_config")
    layers = serializers.DictField(source="job.layers")
    fast_path = serializers.SerializerMethodField(help_text="Null until its job has said.")
    own_traceback = serializers.CharField(source="job.own_traceback")
    traceback = serializers.CharField(source="job.traceback")
    jobs = JobSerializer(source="training_jobs", many=True)
    changes = ChangeSerializer(many=True, help_text="Those made while it was live, oldest first.")
    script = serializers.SerializerMethodField(help_text="The script that made it, if one did.")
    untracked = serializers.SerializerMethodField(help_text="What rlweb cannot record of it.")

    class Meta(RunSerializer.Meta):
        fields = (  # type: ignore[assignment]
            *RunSerializer.Meta.fields,
            *("outside", "nodes", "actors", "versions", "effective_config", "layers"),
            *("own_traceback", "traceback", "jobs", "script", "untracked", "fast_path"),
            "changes",
        )

    @extend_schema_field(FastPathSerializer(allow_null=True))
    def get_fast_path(self, run: Run) -> Any:
        return (run.job and run.job.fast_path) or None

    def get_script(self, run: Run) -> int | None:
        return run.jobs.exclude(parent=None).values_list("parent__script", flat=True).first()

    def get_untracked(self, run: Run) -> str:
        return untracked_in(run)


class LaunchQuery(ProjectQuery):
    anyway = serializers.BooleanField(
        default=False, help_text="On an autoscaling cluster, launch even if it does not fit."
    )

    @classmethod
    def options_of(cls, request: Request) -> dict[str, Any]:
        return {"anyway": query_of(cls, request)["anyway"], "project": project_in(request)}


class LaunchedSerializer(RunSerializer):
    warnings = serializers.DictField(child=serializers.ListField(child=serializers.CharField()))

    class Meta(RunSerializer.Meta):
        fields = (*RunSerializer.Meta.fields, "warnings")  # type: ignore[assignment]


class StopOptions(Options):
    force = serializers.BooleanField(default=False, help_text="End at once, with no checkpoint.")


class Labels(Options):
    notes = serializers.CharField(required=False, allow_blank=True)
    tags = serializers.ListField(child=serializers.CharField(), required=False)
    archived = serializers.BooleanField(required=False)


class RunEdits(Labels):
    stop = serializers.DictField(
        required=False, help_text="In place of a live run's stop conditions."
    )
    config = serializers.DictField(required=False, help_text="Laid over a live run's settings.")


class ResumeOptions(Options):
    stop = serializers.DictField(required=False, help_text="In place of the run's stop conditions.")
    checkpoint = serializers.IntegerField(required=False, help_text="By default, the latest.")


class Runs(generics.GenericAPIView[Run]):
    serializer_class = RunSerializer
    queryset = Run.objects.none()

    def get_queryset(self) -> QuerySet[Run]:
        runs = runs_of(user_of(self.request))
        runs = runs.select_related("forked_from__job", "project")
        return runs.prefetch_related("jobs__checkpoints", "tags")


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
        request=SPEC_BODY,
        parameters=[LaunchQuery],
        responses={201: LaunchedSerializer, 400: Errors},
        examples=[OpenApiExample("A short run", EXAMPLE, request_only=True)],
    )
    def post(self, request: Request) -> Response:
        """Launch a spec."""
        options = LaunchQuery.options_of(request)
        run, plan = actions.launch(user_of(request), request.data, **options)
        launched = {**RunSerializer(run).data, "warnings": plan.checked.problems.warnings}
        return Response(launched, status.HTTP_201_CREATED)


class RunDetail(Runs, generics.RetrieveAPIView[Run]):
    """One run."""

    serializer_class = RunDetailSerializer
    parser_classes = (SpecParser,)

    @extend_schema(
        request={"application/json": RunEdits},
        responses={200: RunDetailSerializer, 400: Errors, 409: Detail},
    )
    def patch(self, request: Request, pk: int) -> Response:
        """Replace its notes or its tags, archive it, or change it while it is live."""
        run, given = self.get_object(), RunEdits.given(request.data)
        live = {key: given.pop(key) for key in ("stop", "config") if key in given}
        proposal = changes.propose(run, **live) if live else None
        with transaction.atomic():
            if proposal:
                changes.make(run, user_of(request), proposal)
            labels.describe(run, **given)
        return Response(RunDetailSerializer(run).data)

    @extend_schema(responses={204: None, 409: Detail})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete a run that has ended. It can be restored for a time."""
        actions.delete(self.get_object(), user_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)


class RunStop(Runs):
    parser_classes = (SpecParser,)

    @extend_schema(request={"application/json": StopOptions}, responses=RunSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Stop after the current iteration, and save a checkpoint."""
        run = self.get_object()
        options = StopOptions.given(request.data)
        actions.stop(run, user_of(request), **options)
        return Response(RunSerializer(run).data)


class RunResume(Runs):
    parser_classes = (SpecParser,)

    @extend_schema(
        request={"application/json": ResumeOptions},
        responses={200: RunSerializer, 400: Errors, 409: Detail},
    )
    def post(self, request: Request, pk: int) -> Response:
        """Carry a run that has ended on from a checkpoint."""
        run = self.get_object()
        options = ResumeOptions.given(request.data)
        resume_and_fork.resume(
            run,
            user_of(request),
            options.get("stop"),
            resuming.chosen_checkpoint(run, options.get("checkpoint")),
        )
        return Response(RunSerializer(run).data)


class RunFork(Runs):
    parser_classes = (SpecParser,)

    @extend_schema(
        request=SPEC_BODY,
        parameters=[ProjectQuery],
        responses={201: RunSerializer, 400: Errors, 409: Detail},
        examples=[
            OpenApiExample(
                "A lower rate", {"config": {"training": {"lr": 1e-5}}}, request_only=True
            )
        ],
    )
    def post(self, request: Request, pk: int) -> Response:
        """Start a new run from a checkpoint: the one whose id is `checkpoint`, or the latest.

        With `weights` set to `fresh`, it starts from none. The rest of the body is the part of
        the spec that changes, or `spec`, a whole one.
        """
        run = self.get_object()
        body = request.data or {}
        if not isinstance(body, dict):
            raise InvalidInput({"body": ["Expected the part of the spec that changes."]})
        if project_in(request) not in (None, run.project):
            raise InvalidInput({"project": [f"A fork stays with its parent, in {run.project}."]})
        fork = resume_and_fork.fork_as_asked(user_of(request), run, body)
        return Response(RunSerializer(fork).data, status.HTTP_201_CREATED)
