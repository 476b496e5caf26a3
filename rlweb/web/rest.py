"""Parts that several REST routes use."""

import math
from collections.abc import Iterable, Mapping
from typing import IO, Any, TypeVar

import orjson
import pydantic
from django.core.exceptions import RequestDataTooBig
from drf_spectacular.types import OpenApiTypes
from rest_framework import exceptions, negotiation, pagination, parsers, serializers, status, views
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from rlweb.web.errors import Conflict, InvalidInput
from rlweb.web.queries import is_an_id, unknown_among
from trainer.spec import yaml_io
from trainer.spec.problems import SpecError

M = TypeVar("M", bound=pydantic.BaseModel)

BAD_CURSOR = "Follow the `next` URL as it is."
SPEC_BODY = dict.fromkeys(["application/json", "application/yaml"], OpenApiTypes.OBJECT)
ZIP_BODY = dict.fromkeys(["application/zip", "application/octet-stream"], OpenApiTypes.BINARY)


def exception_handler(error: Exception, context: dict[str, Any]) -> Response | None:
    """Gives every error under /api/ one shape: `errors` by field, or else a `detail`."""
    match error:
        case InvalidInput() | SpecError():
            return Response({"errors": error.errors}, status.HTTP_400_BAD_REQUEST)
        case exceptions.ValidationError(detail=dict() as detail):
            errors = {field: messages_in(found) for field, found in detail.items()}
            return Response({"errors": errors}, status.HTTP_400_BAD_REQUEST)
        case exceptions.ParseError():
            return Response({"errors": {"body": [error.detail]}}, status.HTTP_400_BAD_REQUEST)
        case Conflict():
            return Response({"detail": str(error)}, status.HTTP_409_CONFLICT)
        case RequestDataTooBig():
            return Response({"detail": "The body is too large."}, 413)
    return views.exception_handler(error, context)


def messages_in(found: Any) -> list[str]:
    """Flattens a field's errors. The errors of a list's items come keyed by position."""
    if isinstance(found, dict | list):
        nested = found.values() if isinstance(found, dict) else found
        return [message for inner in nested for message in messages_in(inner)]
    return [str(found)]


class KeyPagination(pagination.CursorPagination):
    ordering = "id"
    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 1000

    def get_page_size(self, request: Request) -> int:
        """Returns the page size. The REST framework would ignore a `limit` that it cannot read."""
        limit = request.query_params.get("limit") or str(self.page_size)
        if not is_an_id(limit) or int(limit) < 1:
            raise exceptions.ValidationError({"limit": ["Expected a whole number, 1 or more."]})
        return min(int(limit), self.max_page_size)

    def decode_cursor(self, request: Request) -> pagination.Cursor | None:
        try:
            cursor = super().decode_cursor(request)
            if cursor and cursor.position is not None:
                int(cursor.position)
        except (exceptions.NotFound, ValueError):
            raise exceptions.ValidationError({"cursor": [BAD_CURSOR]}) from None
        return cursor

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        next_url = {"type": "string", "format": "uri", "nullable": True}
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": next_url},
        }


class NewestFirst(KeyPagination):
    ordering = "-id"


class Options(serializers.Serializer[Any]):
    """A body of options, in which a misspelt one is an error."""

    @classmethod
    def given(cls, data: Any) -> dict[str, Any]:
        options = cls(data=data or {})
        if isinstance(data, Mapping) and (unknown := unknown_among(data, options.fields)):
            raise serializers.ValidationError(unknown)
        options.is_valid(raise_exception=True)
        return options.validated_data


def query_of(kind: type[serializers.Serializer[Any]], request: Request) -> dict[str, Any]:
    query = kind(data=request.query_params)
    query.is_valid(raise_exception=True)
    return query.validated_data


class BytesParser(parsers.BaseParser):
    """Reads the body as bytes, and of a large one just enough to refuse it."""

    media_type = "*/*"

    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        return self.read(stream)

    def read(self, stream: IO[Any]) -> Any:
        return stream.read(yaml_io.MAX_BYTES + 1)


class SpecParser(BytesParser):
    """Reads JSON or YAML whatever the content type, since curl's default is a form's."""

    def read(self, stream: IO[Any]) -> Any:
        try:
            return yaml_io.read(super().read(stream))
        except yaml_io.Unreadable as error:
            raise exceptions.ParseError(f"The body cannot be read. {error}") from None


class JsonParser(BytesParser):
    """Reads JSON whatever the content type, for a body that may be larger than a spec."""

    def read(self, stream: IO[Any]) -> Any:
        try:
            return yaml_io.plain(orjson.loads(stream.read()))
        except (orjson.JSONDecodeError, yaml_io.Unreadable) as error:
            raise exceptions.ParseError(f"The body cannot be read as JSON. {error}") from None


def parsed(message: type[M], request: Request) -> M:
    try:
        return message.model_validate_json(request.body)
    except pydantic.ValidationError as error:
        errors = {
            ".".join(map(str, fault["loc"])) or "body": [fault["msg"]]
            for fault in error.errors()[:20]
        }
        extra = [fault["loc"][0] for fault in error.errors() if fault["type"] == "extra_forbidden"]
        errors |= unknown_among(extra, message.model_fields)
        raise exceptions.ValidationError(errors) from None


class ErrorsAsJson(negotiation.DefaultContentNegotiation):
    """Answers errors in JSON, for a download in which `format` chooses the file's type."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        return next(iter(renderers)), "application/json"


class ArrayRenderer(BaseRenderer):
    """Renders jSON straight from NumPy's arrays, with null for NaN and infinity."""

    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)


def finite(value: float | None) -> float | None:
    """Returns the value, or None for NaN and infinity, which strict JSON does not have."""
    return value if value is not None and math.isfinite(value) else None


class FiniteField(serializers.FloatField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_null=True, read_only=True, **kwargs)

    def to_representation(self, value: float) -> Any:
        return finite(value)


class SupersededQuery(serializers.Serializer[Any]):
    superseded = serializers.BooleanField(
        default=False, help_text="Also what came after a checkpoint that the run then went back to."
    )


class Errors(serializers.Serializer[Any]):
    errors = serializers.DictField(child=serializers.ListField(child=serializers.CharField()))  # type: ignore[assignment]


class Detail(serializers.Serializer[Any]):
    detail = serializers.CharField()
