"""Refuses a parameter that a route would ignore: a mistyped filter would keep everything.

A REST route takes what it declares for the OpenAPI schema, and a page what it lists with `takes`.
"""

import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin
from drf_spectacular.generators import SchemaGenerator
from rest_framework import serializers

from rlweb.web.errors import InvalidInput
from rlweb.web.queries import unknown_among
from trainer.spec.problems import nearest

View = TypeVar("View", bound=Callable[..., Any])
_SCHEMA_LOCK = threading.Lock()
"""The views share their inspectors, so two threads must not generate the schema at once."""


@dataclass(frozen=True)
class Accepted:
    """What a route reads from a request."""

    names: Collection[str] = ()
    lists: Collection[str] = ()
    """The names that may be given more than once."""
    has_body: bool = True


def takes(*parameters: str | type[serializers.Serializer[Any]]) -> Callable[[View], View]:
    """Declares the query of a view that is not in the schema, by names and by serializers."""
    fields: dict[str, Any] = {}
    for parameter in parameters:
        fields |= {parameter: None} if isinstance(parameter, str) else parameter().fields
    lists = [name for name, field in fields.items() if isinstance(field, serializers.ListField)]

    def declare(view: View) -> View:
        view.accepted = Accepted(list(fields), lists)  # type: ignore[attr-defined]
        return view

    return declare


def refuse_unused(given: Mapping[str, Any], names: Iterable[str], reason: str) -> None:
    """Raises InvalidInput if any of the names has a value. `reason` says why it has no effect."""
    if unused := [name for name in names if given.get(name, "") != ""]:
        raise InvalidInput({name: [f"It has no effect here: {reason}."] for name in unused})


class RefuseIgnoredParameters(MiddlewareMixin):
    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        accepted = _accepted_by(request, view)
        if accepted is None:
            return None
        errors = unknown_among(request.GET, accepted.names)
        if request.path.startswith("/api/") and request.GET.getlist("format") == ["json"]:
            errors.pop("format", None)  # The REST framework reads it on every route.
        for name in accepted.names:
            if name not in accepted.lists and len(set(request.GET.getlist(name))) > 1:
                errors[name] = ["It takes one value, and was given several."]
        if (request.method == "GET" or not accepted.has_body) and has_content(request):
            errors["body"] = ["This route takes no body."]
        if not errors:
            return None
        if request.path.startswith("/api/"):
            return JsonResponse({"errors": errors}, status=HTTPStatus.BAD_REQUEST)
        context = {"errors": errors, "query": _corrected(request.GET, accepted).urlencode()}
        return render(request, "parameters.html", context, status=HTTPStatus.BAD_REQUEST)


def _accepted_by(request: HttpRequest, view: Any) -> Accepted | None:
    """Returns None for the admin panel, whose lists check their own filters, and for `/healthz`.

    A monitor adds a parameter of its own to get past caches. It is None too for a method that a
    REST route lacks, which the route answers with 405.
    """
    assert request.resolver_match
    if request.resolver_match.app_name == "admin" or request.path == "/healthz":
        return None
    if declared := getattr(view, "accepted", None):
        return declared
    if not request.path.startswith("/api/"):
        return Accepted()
    method = "get" if request.method == "HEAD" else str(request.method).lower()
    if not hasattr(view.view_class, method):
        return None
    with _SCHEMA_LOCK:
        operations = _operations()
    return operations.get((_shape_of(f"/{request.resolver_match.route}"), method), Accepted())


def has_content(request: HttpRequest) -> bool:
    """Returns whether the request has a body.

    An empty form or object, which many clients send, does not count.
    """
    if request.content_type == "multipart/form-data":
        return bool(request.POST or request.FILES)
    return request.body.strip() not in (b"", b"{}", b"null")


def _shape_of(route: str) -> str:
    """Replaces a route's arguments with `*`.

    Django writes `<int:pk>` where the schema has `{id}`.
    """
    return re.sub(r"<.*?>|\{.*?\}", "*", route)


@cache
def _operations() -> dict[tuple[str, str], Accepted]:
    schema = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
    found = {}
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            types = {
                parameter["name"]: parameter["schema"].get("type")
                for parameter in operation.get("parameters", ())
                if parameter["in"] == "query"
            }
            lists = [name for name, kind in types.items() if kind == "array"]
            has_body = "requestBody" in operation
            found[_shape_of(path), method] = Accepted(list(types), lists, has_body)
    return found


def _corrected(query: QueryDict, accepted: Accepted) -> QueryDict:
    """Returns the query with each unknown name replaced by the nearest known one, or left out."""
    corrected = QueryDict(mutable=True)
    for given, values in query.lists():
        name = given if given in accepted.names else nearest(given, accepted.names)
        if name:
            corrected.setlist(name, values if name in accepted.lists else values[-1:])
    return corrected
