"""Serves users' bytes. Whatever they hold, a browser never runs them as a page or a script."""

import io
import re
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import IO

from django.http import FileResponse, Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import get_conditional_response
from django.utils.http import content_disposition_header, quote_etag

from rlweb.artifacts.store import store

_TEXT = "text/plain; charset=utf-8"
SHOWN_TYPES = {
    **{f".{name}": f"image/{name}" for name in ("png", "jpeg", "gif", "webp", "avif", "bmp")},
    ".jpg": "image/jpeg",
    ".mp4": "video/mp4",
    ".webm": "video/webm",
    ".ogv": "video/ogg",
    **dict.fromkeys((".txt", ".log", ".csv", ".tsv"), _TEXT),
    ".json": "application/json",
}
"""By extension, the types that a browser may open in a tab. None of them can hold a script."""
SAVED_TYPES = {".svg": "image/svg+xml", ".zip": "application/zip"}
"""These are always attachments. An `img` still draws an SVG, and never runs its scripts."""
_INERT = {
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Scripts stay forbidden. With no origin, a video in a tab of its own would lack the cookie.
    "Content-Security-Policy": (
        "sandbox allow-same-origin; default-src 'none'; img-src 'self' data:; media-src 'self'; "
        "style-src 'unsafe-inline'; frame-ancestors 'none'"
    ),
}
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")
_BLOCK_BYTES = 2**16


def content_type_of(name: str) -> str:
    """Returns the type with which a file of this name is served."""
    extension = PurePosixPath(name).suffix.lower()
    return (SHOWN_TYPES | SAVED_TYPES).get(extension, "application/octet-stream")


def inert_headers(name: str, *, attachment: bool = True) -> dict[str, str]:
    """Returns the headers for any response that holds users' bytes, under this file name."""
    is_shown = not attachment and PurePosixPath(name).suffix.lower() in SHOWN_TYPES
    plain_name = re.sub(r"[\x00-\x1f\x7f]", "_", PurePosixPath(name).name) or "file"
    disposition = str(content_disposition_header(not is_shown, plain_name))
    return _INERT | {"Content-Type": content_type_of(name), "Content-Disposition": disposition}


def download(key: str, name: str) -> FileResponse:
    """Returns a response that streams a stored file, to be saved under this name."""
    return _response(key, 0, _size_of(key), inert_headers(name))


def serve(
    request: HttpRequest,
    key: str,
    name: str,
    *,
    offset: int = 0,
    size: int | None = None,
    version: str = "",
    attachment: bool = False,
) -> HttpResponseBase:
    """Returns a stored file, or its `size` bytes from `offset` on, and honours a `Range`.

    The extension of `name` decides the type, and whether a browser may show it. `version`, such
    as a digest, must change with the content. A browser then keeps its copy until it does.
    """
    size = _size_of(key) - offset if size is None else size
    headers = inert_headers(name, attachment=attachment) | {"Accept-Ranges": "bytes"}
    if version:
        caching = {"ETag": quote_etag(version), "Cache-Control": "private, no-cache"}
        headers |= caching
        if answer := get_conditional_response(request, etag=caching["ETag"]):
            # A browser lays these over the headers of its copy.
            return HttpResponse(status=answer.status_code, headers=_INERT | caching)
    is_same = request.headers.get("If-Range") in (None, headers.get("ETag"))
    wanted = _range_in(request.headers.get("Range", ""), size) if is_same else None
    if wanted is None:
        return _response(key, offset, size, headers)
    if not wanted:
        status = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        return HttpResponse(status=status, headers={"Content-Range": f"bytes */{size}"})
    headers["Content-Range"] = f"bytes {wanted[0]}-{wanted[-1]}/{size}"
    return _response(key, offset + wanted[0], len(wanted), headers, HTTPStatus.PARTIAL_CONTENT)


def _range_in(header: str, size: int) -> range | None:
    """Returns the positions asked for. Anything but one well-formed range is ignored, as None."""
    match = _RANGE.fullmatch(header)
    if match is None or not any(match.groups()) or not size:
        return None
    first, last = match.groups()
    if not first:
        return range(max(size - int(last), 0), size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)


def _size_of(key: str) -> int:
    try:
        return store().size(key)
    except FileNotFoundError:
        raise _missing(key) from None


def _missing(key: str) -> Http404:
    return Http404(f"{key} is missing from rlweb's stored files.")


def _response(
    key: str, offset: int, size: int, headers: dict[str, str], status: int = HTTPStatus.OK
) -> FileResponse:
    try:
        file = store().stream(key, offset) if size else io.BytesIO()
    except FileNotFoundError:
        raise _missing(key) from None
    response = FileResponse(_Slice(file, size), status=status)
    response.block_size = _BLOCK_BYTES
    for name, value in (headers | {"Content-Length": str(size)}).items():
        response[name] = value
    return response


class _Slice:
    """The next bytes of an open file. It has no `fileno`, or the server would send all the rest."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._left = file, size

    def read(self, size: int) -> bytes:
        data = self._file.read(min(size, self._left)) if self._left else b""
        self._left -= len(data)
        return data

    def close(self) -> None:
        self._file.close()
