"""A running rlweb, as a command reaches it over REST."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management.base import CommandError

from rlweb.accounts.models import Token
from rlweb.accounts.services import first_administrator, issue_token, revoke_token
from rlweb.stack import preparation
from trainer.client.finding import find_server
from trainer.client.server import Server


@contextmanager
def connect() -> Iterator[Server]:
    if os.environ.get("RLWEB_URL") and os.environ.get("RLWEB_TOKEN", "").strip():
        yield find_server()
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
    """Reaches this data folder's own server, as its first administrator.

    It makes a token of its own, since `rlweb web` alone notes none in the data folder.
    """
    preparation.migrate()
    token = Token(user=first_administrator(), name="an rlweb command, while it runs")
    secret = issue_token(token)
    try:
        yield Server(settings.WIRING.url, secret, local=True)
    finally:
        revoke_token(token)
