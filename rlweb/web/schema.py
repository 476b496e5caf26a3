"""Completes the OpenAPI schema with the refusals that any route may give."""

from typing import Any

_REFUSALS = {
    "400": ("Errors", "Invalid input, by field."),
    "401": ("Detail", "No valid token."),
    "403": ("Detail", "Your role, or a read-only token, does not allow it."),
    "404": ("Detail", "There is no such thing in your projects."),
    "406": ("Detail", "It has no reply of a type that you accept."),
    "413": ("Detail", "The body is too large."),
    "429": ("Detail", "Too many requests. See Retry-After."),
}
_CONFLICT = {"409": ("Detail", "Its subject is in the wrong state for that.")}
_TOO_LONG = {
    "description": "The URL has more than 8,000 characters.",
    "content": {"text/html": {"schema": {"type": "string"}}},
}


def add_refusals(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    for methods in result["paths"].values():
        for method, operation in methods.items():
            for code, (name, text) in (_REFUSALS | ({} if method == "get" else _CONFLICT)).items():
                shape = {"schema": {"$ref": f"#/components/schemas/{name}"}}
                reply = {"description": text, "content": {"application/json": shape}}
                operation["responses"][code] = reply
            operation["responses"]["414"] = _TOO_LONG
    return result
