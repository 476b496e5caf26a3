from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from rlweb.accounts.access import ProjectFilter
from rlweb.accounts.authentication import user_of
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import deleted_runs_of
from rlweb.trash import services
from rlweb.web.rest import Detail, NewestFirst


class DeletedRunSerializer(serializers.ModelSerializer[Run]):
    project = serializers.CharField(source="project.name")

    class Meta:
        model = Run
        fields = ("id", "name", "project", "kept_until")


class Restored(serializers.Serializer[dict[str, list[int]]]):
    restored = serializers.ListField(child=serializers.IntegerField(), help_text="Runs' ids.")


class DeletedRuns(generics.GenericAPIView[Run]):
    serializer_class = DeletedRunSerializer
    queryset = Run.objects.none()

    def get_queryset(self) -> QuerySet[Run]:
        return deleted_runs_of(user_of(self.request)).select_related("project")

    def chosen(self) -> QuerySet[Run]:
        return self.get_queryset().filter(pk=self.get_object().pk)


class DeletedRunList(DeletedRuns, generics.ListAPIView[Run]):
    """Deleted runs that can still be restored."""

    filterset_class = ProjectFilter
    pagination_class = NewestFirst


class DeletedRunDetail(DeletedRuns, generics.RetrieveAPIView[Run]):
    @extend_schema(responses={204: None, 409: Detail})
    def delete(self, request: Request, pk: int) -> Response:
        """Remove a deleted run for good, which frees its disk space."""
        services.remove_for_good(self.chosen(), user_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)


class DeletedRunRestore(DeletedRuns):
    @extend_schema(request=None, responses=Restored)
    def post(self, request: Request, pk: int) -> Response:
        """Restore a deleted run, with its parents and its sweep if those were deleted."""
        runs = services.restore(self.chosen(), user_of(request))
        return Response({"restored": sorted(run.pk for run in runs)})
