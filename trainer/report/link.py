"""One request of a job's to rlweb, and what to make of whatever answers it."""

import io
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

import requests

from trainer.report.sessions import describe_failure, session_for

T = TypeVar("T")

_NOT_NOW = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_TIMEOUTS_S = (10, 60)
"""To connect or to send a block, and for the reply."""


class Refused(Exception):
    """The server will never take this request, so there is no point in sending it again."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class NoAnswer(Exception):
    """rlweb was not reached, or cannot answer now. The request is worth sending again."""


class TooLarge(NoAnswer):
    pass


class Link:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/") + "/api/v1/ingest"
        self._session = session_for(url)

    def authorize(self, token: str) -> None:
        self._session.headers["Authorization"] = f"Bearer {token}"

    def post(
        self,
        path: str,
        body: bytes,
        read: Callable[[requests.Response], T],
        content_type: str = "application/json",
    ) -> T:
        """`read` raises ValueError for a reply that is not rlweb's, such as a proxy's page."""
        try:
            # A file is sent in blocks, each with the timeout to itself, so a slow link works.
            reply = self._session.post(
                self.url + path,
                io.BytesIO(body),
                headers={"Content-Type": content_type},
                timeout=_TIMEOUTS_S,
            )
        except Exception as error:  # A bad redirect, for one, is not among requests' own errors.
            raise NoAnswer(describe_failure(error)) from error
        status, kind = reply.status_code, reply.headers.get("Content-Type", "no type")
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise TooLarge(f"A request of {len(body):,} bytes is refused as too large (413).")
        if not reply.ok:
            # A proxy's refusal may pass, as when it has no route for now.
            if _is_rlwebs_refusal(reply) and status < 500 and status not in _NOT_NOW:
                raise Refused(f"{status} {reply.text[:500]}", status)
            said = f" {reply.text[:300].strip()}" if kind.startswith("text/plain") else ""
            raise NoAnswer(f"It answered {status}.{said}")
        try:
            return read(reply)
        except ValueError:
            raise NoAnswer(f"What answered is not rlweb ({status}, {kind}).") from None


def _is_rlwebs_refusal(reply: requests.Response) -> bool:
    """Every error of rlweb's is a JSON object with one of two keys."""
    try:
        body = reply.json()
    except ValueError:
        return False
    return isinstance(body, dict) and list(body) in (["detail"], ["errors"])
