"""Finds the server: by the arguments, by the environment, or in this machine's data folder."""

import json
import os
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import requests

from trainer.client.errors import Error, NoAnswer
from trainer.client.server import Query, Server

_HOW_TO_GET_ONE = "Your account page makes a token, and so does `rlweb token` on the server."


def find_server(url: str | None = None, token: str | None = None) -> Server:
    """Returns the server. A token that is found goes only to the address that it is for."""
    named_url, named_token = (os.environ.get(name, "") for name in ("RLWEB_URL", "RLWEB_TOKEN"))
    address = _checked_url(url or named_url)
    if not token and address and _checked_url(named_url) in ("", address):
        token = named_token
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise Error("The token holds characters that no token has. Copy it again.")
    if address and token:
        return Server(address, token)
    folder = Path(os.path.expanduser(os.environ.get("RLWEB_DATA_DIR") or "~/.rlweb"))  # noqa: PTH111
    noted = _noted_in(folder)
    if address and (noted is None or noted[0] != address):
        raise Error(f"There is no token for {address}. Set RLWEB_TOKEN. {_HOW_TO_GET_ONE}")
    if noted is None:
        raise Error(
            f"rlweb is not running on {folder}. Start it with `rlweb up`, or for a server "
            f"elsewhere, set RLWEB_URL and RLWEB_TOKEN. {_HOW_TO_GET_ONE}"
        )
    return Server(noted[0], token, local=True) if token else _OwnServer(folder.resolve(), *noted)


class _OwnServer(Server):
    """The `rlweb up` of a data folder. After a restart it has a new token, and maybe a new port."""

    def __init__(self, folder: Path, url: str, token: str) -> None:
        super().__init__(url, token, local=True)
        self._folder = folder

    def _send(
        self, method: str, route: str, body: object, query: Query | None, timeout: float
    ) -> requests.Response:
        if (noted := _noted_in(self._folder)) is None:
            raise NoAnswer(f"rlweb is not running on {self._folder}. Start it with `rlweb up`.")
        self.url, self.token = noted
        return super()._send(method, route, body, query, timeout)

    def _check(self, reply: requests.Response) -> None:
        if reply.status_code == HTTPStatus.UNAUTHORIZED:
            raise NoAnswer(
                f"The token in {self._folder} has been revoked. `rlweb up` replaces it within "
                "seconds, so try again."
            )
        super()._check(reply)


def _noted_in(folder: Path) -> tuple[str, str] | None:
    """Returns the address and the token that `rlweb up` has noted, if it runs on the folder."""
    try:
        wiring = json.loads((folder / "wiring.json").read_text())
        return wiring["url"], wiring["token"]
    except (OSError, ValueError, KeyError):
        return None


def _checked_url(url: str) -> str:
    if not (url := url.strip().rstrip("/")):
        return ""
    url = url if "://" in url else f"http://{url}"
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or parts.query or parts.fragment or parts.username is not None:
        raise Error("The address, or RLWEB_URL, must look like http://host:8000.")
    return url
