"""Makes a job's requests to rlweb, and sorts failures into those worth a retry and the rest."""

import io
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

import requests

from trainer.report.sessions import describe_failure, session_for

Reply = TypeVar("Reply")

_WORTH_A_RETRY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_SEND_TIMEOUT_S = 10
"""It limits connecting, and the sending of each block of a body."""
_REPLY_TIMEOUT_S = 60


class Refused(Exception):
    """The server will never take this request, so there is no point in sending it again."""

    def __init__(self, message: str, status: int | None = None, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.reason = detail or message
        """In rlweb's own words, where it gave any."""


class NoAnswer(Exception):
    """rlweb was not reached, or cannot answer now. The request is worth sending again."""


class TooLarge(NoAnswer):
    """A proxy refused the request for its size, so a smaller one may pass."""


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
        parse: Callable[[requests.Response], Reply],
        content_type: str = "application/json",
    ) -> Reply:
        """Returns what `parse` makes of the reply, or raises Refused or NoAnswer.

        `parse` raises ValueError for a reply that is not rlweb's, such as a proxy's page.
        """
        try:
            # A file is sent in blocks, each with the timeout to itself, so a slow link works.
            reply = self._session.post(
                self.url + path,
                io.BytesIO(body),
                headers={"Content-Type": content_type},
                timeout=(_SEND_TIMEOUT_S, _REPLY_TIMEOUT_S),
            )
        except Exception as error:  # A bad redirect, for one, is not among requests' own errors.
            raise NoAnswer(describe_failure(error)) from error
        status = reply.status_code
        reply_type = reply.headers.get("Content-Type", "no type")
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise TooLarge(f"A request of {len(body):,} bytes is refused as too large (413).")
        if not reply.ok:
            # Only rlweb's own refusal is final. A proxy may just have no route for now.
            if _is_rlwebs_refusal(reply) and status < 500 and status not in _WORTH_A_RETRY:
                raise Refused(
                    f"{status} {reply.text[:500]}", status, reply.json().get("detail", "")
                )
            detail = f" {reply.text[:300].strip()}" if reply_type.startswith("text/plain") else ""
            raise NoAnswer(f"It answered {status}.{detail}")
        try:
            return parse(reply)
        except ValueError:
            raise NoAnswer(f"What answered is not rlweb ({status}, {reply_type}).") from None


def _is_rlwebs_refusal(reply: requests.Response) -> bool:
    """Returns whether the reply has the form of rlweb's errors: JSON with one of two keys."""
    try:
        body = reply.json()
    except ValueError:
        return False
    return isinstance(body, dict) and list(body) in (["detail"], ["errors"])
