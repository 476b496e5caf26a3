from drf_spectacular.utils import extend_schema
from rest_framework import generics, status
from rest_framework.request import Request
from rest_framework.response import Response

from rlweb.accounts.authentication import user_of
from rlweb.policies import services
from rlweb.policies.api.evaluations import ExportOptions, Uses, UseSerializer
from rlweb.runs.api.runs import AddressField, TrafficField
from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import checkpoint_or_404
from rlweb.runs.services.actions import stop_job
from rlweb.web.rest import Errors


class ServerSerializer(UseSerializer):
    external = AddressField(source="*", help_text="While it is running.")
    clients = TrafficField(source="*")

    class Meta(UseSerializer.Meta):
        fields = (*UseSerializer.Meta.fields, "external", "clients")  # type: ignore[assignment]


class Servers(Uses):
    kind, serializer_class = Job.Kind.SERVE, ServerSerializer


class ServerList(Servers, generics.ListAPIView[Job]):
    """The jobs that serve a checkpoint, or have."""

    @extend_schema(
        request={"application/json": ExportOptions}, responses={201: ServerSerializer, 400: Errors}
    )
    def post(self, request: Request, checkpoint: int) -> Response:
        """Serve a module's greedy actions over HTTP, until it is stopped. Nothing is learnt."""
        options = ExportOptions.given(request.data)
        job = services.serve(user_of(request), checkpoint_or_404(request, checkpoint), **options)
        return Response(ServerSerializer(job).data, status.HTTP_201_CREATED)


class ServerDetail(Servers, generics.RetrieveAPIView[Job]):
    """A served checkpoint."""


class ServerStop(Servers):
    @extend_schema(request=None)
    def post(self, request: Request, pk: int) -> Response:
        """Its open episodes end with it."""
        stop_job(job := self.get_object(), user_of(request))
        return Response(ServerSerializer(job).data)
