"""The web server and the worker, whether `rlweb up` starts them or a command of their own does."""

import ipaddress
import os
import socket
from collections.abc import Sequence
from typing import NoReturn

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from rlweb.stack import command

LOOPBACK = "127.0.0.1"
EVERY_ADDRESS = "0.0.0.0"


def add_address(parser: CommandParser) -> None:
    port = command.whole_number(0, 65535)
    parser.add_argument("--port", type=port, default=8000, help="default 8000; 0 for any free one")
    parser.add_argument(
        "--host", default=LOOPBACK, help="the address to listen on; default loopback"
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str, port: int) -> socket.socket:
    if settings.NETWORK == "loopback" and not _is_loopback(host):
        raise CommandError(
            f"On {host}, passwords and tokens would cross the network as plain text. Put rlweb "
            "behind a proxy with TLS, and set RLWEB_NETWORK=tls-proxy and RLWEB_URL=https://… "
            "Or, if you trust everyone on that network, set RLWEB_NETWORK=private."
        )
    if host == EVERY_ADDRESS and not os.environ.get("RLWEB_URL"):
        raise CommandError("To listen on every address, set RLWEB_URL to the one that others use.")
    try:
        return socket.create_server((host, port), backlog=1024)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        where, option = ("", "--port") if host == LOOPBACK else (f" of {host}", "--port or --host")
        raise CommandError(
            f"Cannot listen on port {port}{where}: {cause}. Choose another with {option}."
        ) from None


def require_wiring() -> None:
    wiring = settings.WIRING
    needed = {"RLWEB_RAY_ADDRESS": wiring.ray_url, "RLWEB_REDIS_URL": wiring.broker_url}
    needed["RLWEB_URL"] = settings.PUBLIC_URL
    if missing := [name for name, value in needed.items() if not value]:
        raise CommandError(f"Set {', '.join(missing)}, or let `rlweb up` start everything.")


def exec_program(program: Sequence[str]) -> NoReturn:
    os.execv(program[0], list(program))
