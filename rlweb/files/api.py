from django.http import Http404, HttpResponseBase, StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.artifacts.downloads import inert_headers, serve
from rlweb.files import reading, selectors
from rlweb.files.models import File
from rlweb.files.selectors import Holder
from rlweb.runs.selectors.runs import run_or_404
from rlweb.scripts.selectors import script_or_404
from rlweb.web.rest import ErrorsAsJson


class FileSerializer(serializers.ModelSerializer[File]):
    path = serializers.SerializerMethodField(help_text="No other file in the list has it.")
    written_as = serializers.CharField(source="path", help_text="The path in its own folder.")
    url = serializers.SerializerMethodField(help_text="The address of its bytes.")
    shared = serializers.SerializerMethodField(help_text="It is in a script's own folder.")
    outdated = serializers.BooleanField(
        source="is_outdated", help_text="A later version was not kept."
    )

    class Meta:
        model = File
        fields = (
            *("id", "path", "size", "url", "sha256", "stored_at"),
            *("written_as", "job", "node", "shared", "outdated"),
        )

    def get_path(self, file: File) -> str:
        return self.context["names"][file.pk]

    def get_url(self, file: File) -> str:
        return self.context["request"].build_absolute_uri(file.get_absolute_url())

    def get_shared(self, file: File) -> bool:
        return file.run_id is None


class OfHolder(APIView):
    find = staticmethod(run_or_404)

    def holder(self) -> Holder:
        return Holder.of(self.find(self.request, self.kwargs["pk"]))


class RunFiles(OfHolder):
    """All the files that the run's code has written, with those in the folder of its script."""

    @extend_schema(responses=FileSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        named = selectors.by_name(self.holder().files)
        names = {file.pk: name for name, file in named.items()}
        context = {"names": names, "request": request}
        return Response(FileSerializer(list(named.values()), many=True, context=context).data)


class ScriptFiles(RunFiles):
    """The files in a script's own folder, which all its runs share."""

    find = staticmethod(script_or_404)  # type: ignore[assignment]


class RunZip(OfHolder):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    def get(self, request: Request, pk: int) -> StreamingHttpResponse:
        """All of those files as one zip."""
        holder = self.holder()
        content = reading.zip_of(selectors.by_name(holder.files))
        return StreamingHttpResponse(content, headers=inert_headers(f"{holder.label}-files.zip"))


class ScriptZip(RunZip):
    find = staticmethod(script_or_404)  # type: ignore[assignment]


class FileContent(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(
        parameters=[OpenApiParameter("v", description="Any text, for a browser to ask afresh.")],
        responses={
            **{(status, "*/*"): OpenApiTypes.BINARY for status in (200, 206)},
            **dict.fromkeys((304, 412, 416)),
        },
    )
    def get(self, request: Request, pk: int) -> HttpResponseBase:
        """A file's bytes. It takes a `Range`."""
        try:
            return _content(request, pk)
        except Http404:  # A later version may just have replaced it.
            return _content(request, pk)


def _content(request: Request, pk: int) -> HttpResponseBase:
    file = selectors.file_or_404(request, pk)
    return serve(request, file.key, file.path, size=file.size, version=file.sha256)
