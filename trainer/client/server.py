"""Requests to a running rlweb. The client and every command make theirs through `Server`."""

import io
import ipaddress
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import IO, Any
from urllib.parse import urlsplit

import requests

from trainer import keys
from trainer.client.errors import NoAnswer, Refused
from trainer.report.sessions import describe_failure, session_for

API = "/api/v1/"
PAGE_SIZE = 500
TIMEOUT_S = 120
RATE_LIMIT_PATIENCE_S = 300

Query = Mapping[str, Any]
"""A list is sent as several values, and None is left out."""


class Server:
    """Every request goes to `url`. No redirect or link in a reply can lead the token elsewhere."""

    def __init__(self, url: str, token: str, *, local: bool = False) -> None:
        self.url, self.token = url.rstrip("/"), token
        self._is_local = local
        self._session = session_for(url, through_proxy=not (local or is_loopback(url)))
        self._session.auth = self._authorize  # A header would give way to an entry in ~/.netrc.

    def call(
        self,
        method: str,
        route: str,
        body: object = None,
        *,
        query: Query | None = None,
        timeout: float = TIMEOUT_S,
    ) -> Any:
        """Returns the reply's JSON, or None if it has no content. Raises Refused or NoAnswer.

        `route` is what follows `/api/v1/`. `body` is bytes, or else is sent as JSON.
        """
        with self.open(method, route, body, query=query, timeout=timeout) as reply:
            if reply.status_code == HTTPStatus.NO_CONTENT:
                return None
            try:
                return reply.json()
            except ValueError:
                raise self._no_answer(f"The reply is {_summary_of(reply)}") from None

    def each(self, route: str, query: Query | None = None) -> Iterator[dict[str, Any]]:
        """Yields the items of a list, and asks for a page when it is needed."""
        page = self.call("GET", route, query={"limit": PAGE_SIZE, **(query or {})})
        yield from page["results"]
        while page["next"]:
            # Behind a proxy, the link may name a host that is not the one we were given.
            page = self.call("GET", f"{route}?{urlsplit(page['next']).query}")
            yield from page["results"]

    def download(self, route: str, file: IO[bytes], query: Query | None = None) -> None:
        with self.open("GET", route, query=query) as reply:
            for block in reply.iter_content(2**20):
                file.write(block)

    def read(self, route: str, query: Query | None = None) -> bytes:
        with self.open("GET", route, query=query) as reply:
            return reply.content

    @contextmanager
    def open(
        self,
        method: str,
        route: str,
        body: object = None,
        *,
        query: Query | None = None,
        timeout: float = TIMEOUT_S,
    ) -> Iterator[requests.Response]:
        """Yields a successful reply, whose body is yet to be read. It waits out a rate limit."""
        deadline = time.monotonic() + RATE_LIMIT_PATIENCE_S
        while True:
            with self._send(method, route, body, query, timeout) as reply:
                try:
                    pause = _pause_asked_by(reply)
                    if pause is None or time.monotonic() + pause > deadline:
                        self._check(reply)
                        yield reply
                        return
                except requests.RequestException as error:  # The reply broke off.
                    raise self._no_answer(describe_failure(error)) from None
            time.sleep(pause)

    def _send(
        self, method: str, route: str, body: object, query: Query | None, timeout: float
    ) -> requests.Response:
        is_json = body is not None and not isinstance(body, bytes)
        content = json.dumps(keys.encode(body), default=_plain).encode() if is_json else body
        try:
            return self._session.request(
                method,
                self.url + API + route.lstrip("/"),
                params=query,
                # A file is sent in blocks, each with the timeout to itself, so a slow link works.
                data=io.BytesIO(content) if isinstance(content, bytes) else None,
                headers={"Content-Type": "application/json"} if is_json else None,
                timeout=timeout,
                stream=True,
                allow_redirects=False,
            )
        except OSError as error:
            raise self._no_answer(describe_failure(error)) from None

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self.token}"
        if self._is_local and is_loopback(self.url):
            # A server behind a proxy with TLS would redirect to the proxy.
            request.headers["X-Forwarded-Proto"] = "https"
        return request

    def _check(self, reply: requests.Response) -> None:
        status = reply.status_code
        if status < HTTPStatus.MULTIPLE_CHOICES:
            return
        if reply.is_redirect:
            target = reply.headers["Location"].partition(API)[0]
            advice = "If that is rlweb, use it as the address."
            raise Refused(f"{self.url} redirects to {target[:200]}. {advice}", status)
        said = None
        with suppress(ValueError):
            said = reply.json()
        # Only rlweb's own refusal is final. A proxy may just have no route for now.
        if isinstance(said, dict) and status < HTTPStatus.INTERNAL_SERVER_ERROR:
            if isinstance(errors := said.get("errors"), dict):
                lines = (f"{path}: {text}" for path, texts in errors.items() for text in texts)
                raise Refused("\n".join(lines), status, errors)
            if "detail" in said:
                raise Refused(str(said["detail"]), status)
        raise self._no_answer(f"The reply is {_summary_of(reply)}")

    def _no_answer(self, cause: str) -> NoAnswer:
        return NoAnswer(f"No rlweb answers at {self.url}. {cause}")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _pause_asked_by(reply: requests.Response) -> int | None:
    if reply.status_code != HTTPStatus.TOO_MANY_REQUESTS:
        return None
    seconds = reply.headers.get("Retry-After", "")
    return max(int(seconds), 1) if seconds.isdecimal() else 1


def _summary_of(reply: requests.Response) -> str:
    is_brief = reply.headers.get("Content-Type", "").startswith(("text/plain", "application/json"))
    return f"{reply.status_code} {reply.reason}. {reply.text[:300] if is_brief else ''}".strip()


def _plain(value: object) -> object:
    """Turns NumPy's numbers and arrays into Python's."""
    if isinstance(value, type) or not hasattr(value, "tolist"):
        raise TypeError(
            f"{value!r} cannot be sent. Give numbers, text, lists and dicts, and name code by its "
            "place in a package."
        )
    return value.tolist()
