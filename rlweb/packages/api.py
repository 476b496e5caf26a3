from typing import IO, Any

from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import exceptions, generics, parsers, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import ProjectFilter, ProjectQuery, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.packages import selectors, services, variables
from rlweb.packages.archives import MAX_ZIP_BYTES, read_zip
from rlweb.packages.contents import Unacceptable
from rlweb.packages.forms import NAME
from rlweb.packages.models import Package, Snapshot
from rlweb.web.errors import InvalidInput
from rlweb.web.parameters import has_content
from rlweb.web.rest import ZIP_BODY, Detail, Errors, Options, SpecParser, query_of


class ZipParser(parsers.BaseParser):
    media_type = "*/*"

    def parse(self, stream: IO[Any], *_: Any, **__: Any) -> Any:
        return stream.read(MAX_ZIP_BYTES + 1)


class SnapshotSerializer(serializers.ModelSerializer[Snapshot]):
    package = serializers.CharField(source="__str__", help_text="For a spec's `code.package`.")
    files = serializers.SerializerMethodField(help_text="Sizes by path.")
    names = serializers.SerializerMethodField(help_text="What a spec can name, with likely roles.")

    class Meta:
        model = Snapshot
        fields = (
            *("package", "digest", "commit", "is_modified", "brought_at", "size"),
            *("files", "left_out", "names"),
        )

    def get_files(self, snapshot: Snapshot) -> dict[str, int]:
        return {path: size for path, (_, size) in snapshot.files.items()}

    def get_names(self, snapshot: Snapshot) -> dict[str, str]:
        return selectors.parsed(snapshot).names()


class PackageSerializer(serializers.ModelSerializer[Package]):
    project = serializers.CharField()
    latest = serializers.SerializerMethodField()

    class Meta:
        model = Package
        fields = ("name", "folder", "latest", "project")

    @extend_schema_field(OpenApiTypes.STR)
    def get_latest(self, package: Package) -> str:
        return str(selectors.snapshots_of(package.name).first())


class BringQuery(ProjectQuery):
    commit = serializers.RegexField(r"^([0-9a-f]{40}|[0-9a-f]{64})\Z", default="")
    modified = serializers.BooleanField(default=False, help_text="The files differ from it.")
    as_is = serializers.BooleanField(default=False, help_text="Keep a lone folder around them.")


class PackageList(generics.ListAPIView[Package]):
    """Code packages."""

    serializer_class = PackageSerializer
    filterset_class = ProjectFilter
    queryset = Package.objects.none()

    def get_queryset(self) -> QuerySet[Package]:
        return selectors.packages_of(user_of(self.request))


class PackageDetail(generics.GenericAPIView[Snapshot]):
    serializer_class = SnapshotSerializer
    parser_classes = (ZipParser,)

    def get(self, request: Request, reference: str) -> Response:
        """A package's latest snapshot, or with `@` and a digest, that one."""
        return Response(SnapshotSerializer(_snapshot(request, reference)).data)

    @extend_schema(
        request=ZIP_BODY,
        parameters=[BringQuery],
        responses={201: SnapshotSerializer, 400: Errors, 403: Detail, 404: Detail},
    )
    def post(self, request: Request, reference: str) -> Response:
        """Bring a zip as the latest snapshot. With `@` and a digest, and no body, one it has."""
        user = user_of(request)
        services.require_permission(user)
        project = project_in(request)
        project_for(user, project)
        query = query_of(BringQuery, request)
        commit = query["commit"]
        modified = query["modified"]
        if "@" in reference:
            snapshot = _snapshot(request, reference)
            if has_content(request._request):
                raise InvalidInput(
                    {"body": ["With a digest it takes no zip. Leave one of them out."]}
                )
            if project not in (None, home := snapshot.package.project):
                raise InvalidInput({"project": [f"The package {snapshot.package} is in {home}."]})
            services.bring_again(user, snapshot, commit, is_modified=modified)
            return Response(SnapshotSerializer(snapshot).data, status.HTTP_201_CREATED)
        try:
            name = NAME.clean(reference)
        except ValueError as error:
            raise exceptions.ValidationError({"name": [str(error)]}) from None
        try:
            source: Any = request.data or b""
            contents = read_zip(source, as_is=query["as_is"])
            contents.commit = commit or contents.commit
            contents.is_modified = modified
            snapshot = services.bring(user, name, contents, project)
        except Unacceptable as error:
            raise exceptions.ValidationError({"body": [str(error)]}) from None
        return Response(SnapshotSerializer(snapshot).data, status.HTTP_201_CREATED)


def _snapshot(request: Request, reference: str) -> Snapshot:
    try:
        return selectors.snapshot_named(reference, selectors.packages_of(user_of(request)))
    except LookupError as error:
        raise exceptions.NotFound(str(error)) from None


class GivenVariables(Options):
    values = serializers.DictField(
        child=serializers.CharField(allow_blank=True, trim_whitespace=False), help_text="By name."
    )


class StoredVariables(serializers.Serializer[Any]):
    key = serializers.CharField(help_text="For a spec's `source.variables`.")
    names = serializers.ListField(child=serializers.CharField())


class VariableList(APIView):
    parser_classes = (SpecParser,)

    @extend_schema(
        request={"application/json": GivenVariables}, responses={201: StoredVariables, 400: Errors}
    )
    def post(self, request: Request) -> Response:
        """Store environment variables for your own scripts. No route gives their values back."""
        services.require_permission(user := user_of(request))
        stored = variables.store(user, GivenVariables.given(request.data)["values"])
        return Response(StoredVariables(stored).data, status.HTTP_201_CREATED)
