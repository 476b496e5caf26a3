from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from rlweb.runs import continuing, services
from rlweb.runs.models import LIVE, Run
from rlweb.web.errors import Conflict
from rlweb.web.templatetags.figures import figure
from trainer.spec.problems import SpecError


@admin.register(Run)
class RunAdmin(admin.ModelAdmin[Run]):
    list_display = ("name", "state", "algorithm", "env", "owner", "best", "created_at")
    list_filter = ("state", "algorithm", "env", "owner", "created_at")
    list_select_related = ("owner",)
    search_fields = ("name", "env", "owner__username")
    actions = ("stop_selected", "resume_selected")
    readonly_fields = (
        *("state", "reason", "project", "algorithm", "env", "seed", "iteration", "env_steps"),
        *("best", "created_at", "spec"),
    )
    fields = ("name", "owner", *readonly_fields)

    @admin.display(description="best return", ordering="best_return")
    def best(self, run: Run) -> str:
        return figure(run.best_return)

    @admin.action(description="Stop selected runs", permissions=["change"])
    def stop_selected(self, request: HttpRequest, runs: QuerySet[Run]) -> None:
        live = list(runs.filter(state__in=LIVE, origin=Run.Origin.LAUNCHED))
        for run in live:
            services.stop(run, f"Stopped by {request.user}.")
        self.message_user(request, f"Asked {len(live)} to stop. Any others had already ended.")

    @admin.action(description="Resume selected runs", permissions=["change"])
    def resume_selected(self, request: HttpRequest, runs: QuerySet[Run]) -> None:
        for run in runs.order_by("pk"):
            try:
                continuing.resume(run)
            except (Conflict, SpecError) as error:
                self.message_user(request, f"Run {run.pk} was not resumed. {error}", "error")
            else:
                self.message_user(request, f"Run {run.pk} is queued.")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Run, form: Any, change: bool) -> None:
        # A full save would write back the state and progress as they were when the form loaded.
        obj.save(update_fields=form.changed_data)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django's own would load and list every point and episode."""
        doomed = [f"{run}, with its metrics, episodes, log and checkpoints" for run in objs]
        protected = list(filter(None, map(services.why_undeletable, objs)))
        return doomed, {"runs": len(doomed)}, set(), protected

    def delete_model(self, request: HttpRequest, obj: Run) -> None:
        services.delete(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Run]) -> None:
        for run in queryset:
            services.delete(run)
