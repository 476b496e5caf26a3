from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import filesizeformat

from rlweb.accounts import audit
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project
from rlweb.accounts.scoped_admin import InProjects
from rlweb.cluster.placement import total
from rlweb.runs.models import LIVE, QUEUE_ORDER, Checkpoint, Job, QueuedJob, Run, State
from rlweb.runs.selectors import quotas, scores
from rlweb.runs.selectors.checkpoints import checkpoint_bytes
from rlweb.runs.services import actions, checkpoints, deletion, lifecycle, resume_and_fork
from rlweb.web.errors import INPUT_ERRORS, Conflict
from rlweb.web.passes import paced
from rlweb.web.templatetags.figures import amounts


@admin.register(Run)
class RunAdmin(InProjects[Run]):
    list_display = (
        *("id", "name", "disk", "state", "best", "project", "owner", "algorithm", "env"),
        "created_at",
    )
    list_display_links = ("name",)
    list_filter = (
        "state",
        "algorithm",
        ("project", admin.RelatedOnlyFieldListFilter),
        "owner",
        "is_archived",
        "created_at",
    )
    list_select_related = ("owner", "project")
    search_fields = ("name", "env", "owner__username")
    actions = ("stop_selected", "resume_selected", "thin_out")
    readonly_fields = (
        *("state", "reason", "project", "algorithm", "env", "seed_used", "iteration", "env_steps"),
        *("best", "created_at", "spec"),
    )
    fields = ("name", "owner", *readonly_fields)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return super().get_queryset(request).annotate(disk=checkpoint_bytes())

    @admin.display(description="checkpoints", ordering="disk")
    def disk(self, run: Any) -> str:
        return filesizeformat(run.disk)

    @admin.display(description="seed")
    def seed_used(self, run: Run) -> int | None:
        return run.seed if run.has_seed else None

    @admin.display(description="best return", ordering="best_return")
    def best(self, run: Run) -> str:
        return scores.best_of(run).text

    @admin.action(description="Stop selected runs", permissions=["change"])
    def stop_selected(self, request: HttpRequest, runs: QuerySet[Run]) -> None:
        live = list(runs.filter(state__in=LIVE, origin=Run.Origin.LAUNCHED))
        for run in paced(live):
            actions.stop(run, user_of(request))
        self.message_user(request, f"Asked {len(live)} to stop. Any others had already ended.")

    @admin.action(description="Resume selected runs", permissions=["change"])
    def resume_selected(self, request: HttpRequest, runs: QuerySet[Run]) -> None:
        for run in paced(runs.order_by("pk")):
            try:
                resume_and_fork.resume(run, user_of(request))
            except (Conflict, *INPUT_ERRORS) as error:
                self.message_user(request, f"Run {run.pk} was not resumed. {error}", "error")
            else:
                self.message_user(request, f"Run {run.pk} is queued.")

    @admin.action(
        description="Keep only their latest, best, pinned and used checkpoints",
        permissions=["delete"],
    )
    def thin_out(self, request: HttpRequest, runs: QuerySet[Run]) -> None:
        with_checkpoints = runs.filter(pk__in=Checkpoint.objects.values("job__run"))
        freed = sum(checkpoints.thin_out(run, user_of(request)) for run in paced(with_checkpoints))
        self.message_user(request, f"Freed {filesizeformat(freed)}.")

    def save_model(self, request: HttpRequest, obj: Run, form: Any, change: bool) -> None:
        # A full save would write back the state and progress as they were when the form loaded.
        obj.save(update_fields=form.changed_data)
        self.note_change(request, obj, form, change)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Lists the runs to be deleted.

        Django's own would load and list every point and episode.
        """
        kept = f"It can be restored for {deletion.KEPT_FOR.days} days"
        to_delete = [f"{run}, with its metrics, episodes and checkpoints. {kept}" for run in objs]
        protected = deletion.reasons_against(Run.objects.filter(pk__in=[run.pk for run in objs]))
        return to_delete, {"runs": len(to_delete)}, set(), protected

    def delete_model(self, request: HttpRequest, obj: Run) -> None:
        actions.delete(obj, user_of(request))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Run]) -> None:
        for run in paced(queryset.order_by("-pk")):
            self.delete_model(request, run)


@admin.register(QueuedJob)
class QueueAdmin(InProjects[QueuedJob]):
    list_display = ("__str__", "project", "needs", "priority", "is_held", "reason")
    list_editable = fields = ("priority", "is_held")
    list_select_related = ("run__project", "script")
    ordering = QUEUE_ORDER

    def within(self, projects: QuerySet[Project]) -> Q:
        return Q(run__project__in=projects) | Q(script__project__in=projects)

    def get_queryset(self, request: HttpRequest) -> QuerySet[QueuedJob]:
        """Returns the queued jobs.

        A job that starts while the form is open must still be found as the form is saved.
        """
        jobs = super().get_queryset(request)
        return jobs if request.method == "POST" else jobs.filter(state=State.QUEUED)

    def project(self, job: Job) -> Project | None:
        return quotas.project_of(job)

    def needs(self, job: Job) -> str:
        return amounts(total(bundle.resources for bundle in job.demand.everything))

    def has_delete_permission(self, request: HttpRequest, obj: Job | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Job, form: Any, change: bool) -> None:
        if not Job.objects.filter(pk=obj.pk, state=State.QUEUED).update(
            priority=obj.priority, is_held=obj.is_held
        ):
            self.message_user(request, f"Too late for {obj}: it has left the queue.", "warning")
        else:
            verb = "held" if obj.is_held else "queued"
            what = f"{obj.run.label if obj.run else obj}, at priority {obj.priority}"
            audit.note(user_of(request), verb, what, quotas.project_of(obj))
        lifecycle.nudge()
