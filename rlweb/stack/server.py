"""A running rlweb, as a command reaches it over REST."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

import requests
from django.conf import settings
from django.core.management.base import CommandError

from rlweb.accounts.models import Token
from rlweb.accounts.services import first_administrator, issue_token, revoke_token
from rlweb.packages.archives import write_zip
from rlweb.packages.contents import Contents
from rlweb.stack import preparation
from rlweb.web.errors import InvalidInput
from trainer.report.sessions import describe_failure, session_for


class NotFound(CommandError):
    pass


class Server:
    def __init__(self, url: str, token: str, *, local: bool) -> None:
        self.url, self.token = url.rstrip("/"), token
        self._session = session_for(url, through_proxy=not local)
        self._session.headers["Authorization"] = f"Bearer {token}"

    def call(self, method: str, route: str, body: Any = None, *, timeout: float = 120) -> Any:
        # A file is sent in blocks, each with the timeout to itself, so a slow link works.
        data = io.BytesIO(body) if isinstance(body, bytes) else body
        try:
            response = self._session.request(
                method, f"{self.url}/api/v1/{route}", data=data, timeout=timeout
            )
        except OSError as error:
            raise CommandError(
                f"No rlweb answers at {self.url}. {describe_failure(error)}"
            ) from None
        try:
            reply = response.json()
        except requests.JSONDecodeError:
            answer = f"{response.status_code} {response.reason}"
            raise CommandError(f"No rlweb answers at {self.url}. The reply is {answer}.") from None
        if response.status_code == HTTPStatus.BAD_REQUEST and "errors" in reply:
            raise InvalidInput(reply["errors"])
        if not response.ok:
            fault = NotFound if response.status_code == HTTPStatus.NOT_FOUND else CommandError
            raise fault(f"{self.url} answered {response.status_code}: {reply.get('detail')}")
        return reply

    def upload_code(self, name: str, contents: Contents, project: str) -> str:
        """Stores the code on the server, and returns the snapshot's name.

        Files that the server already has are not sent.
        """
        about = {"as_is": True, "modified": contents.is_modified, "project": project}
        query = urlencode(about | ({"commit": contents.commit} if contents.commit else {}))
        route = f"packages/{quote(name)}"
        try:
            return self.call("POST", f"{route}@{contents.digest}?{query}")["package"]
        except NotFound:
            return self.call("POST", f"{route}?{query}", write_zip(contents.files))["package"]


@contextmanager
def connect() -> Iterator[Server]:
    if os.environ.get("RLWEB_URL") and (given := os.environ.get("RLWEB_TOKEN", "").strip()):
        yield Server(settings.PUBLIC_URL, given, local=False)
        return
    if settings.WIRING.url != settings.PUBLIC_URL:
        raise CommandError(
            "RLWEB_URL is set, so set RLWEB_TOKEN too. `rlweb token` there prints one."
        )
    if not settings.WIRING.url:
        raise CommandError(
            f"rlweb is not running on {settings.DATA_DIR}. Start it with `rlweb up`."
        )
    with connect_locally() as server:
        yield server


@contextmanager
def connect_locally() -> Iterator[Server]:
    """Reaches this data folder's own server, as its first administrator."""
    preparation.migrate()
    token = Token(user=first_administrator(), name="an rlweb command, while it runs")
    secret = issue_token(token)
    try:
        yield Server(settings.WIRING.url, secret, local=True)
    finally:
        revoke_token(token)
