"""The web server and the worker, whether `rlweb up` starts them or a command of their own does."""

import ipaddress
import os
import socket
import sys
from collections.abc import Sequence
from typing import NoReturn

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from rlweb.stack import command

PYTHON = (sys.executable, "-m")
LOOPBACK, EVERY_ADDRESS = "127.0.0.1", "0.0.0.0"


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


def web_command(listener: socket.socket) -> list[str]:
    options = [f"--bind=fd://{listener.fileno()}", "--threads=8", "--timeout=120"]
    return [
        "/usr/bin/env",
        # Else each thread keeps, for itself, the most memory that any of its requests has needed.
        *("MALLOC_ARENA_MAX=1", "ARROW_DEFAULT_MEMORY_POOL=system"),
        *PYTHON,
        "gunicorn",
        *options,
        "--limit-request-line=8190",  # Its most. A comparison's URL may name 500 runs.
        "--graceful-timeout=2",
        "--no-control-socket",
        "rlweb.wsgi",
    ]


def worker_command() -> list[str]:
    """Each worker has a schedule of its own, since every task is safe to run twice."""
    options = [
        "--pool=solo",
        "--beat",
        "--scheduler=celery.beat:Scheduler",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
    ]
    return [*PYTHON, "celery", "--quiet", "--app=rlweb.celery", "worker", *options]


def require_wiring() -> None:
    wiring = settings.WIRING
    needed = {"RLWEB_RAY_ADDRESS": wiring.ray_url, "RLWEB_REDIS_URL": wiring.broker_url}
    needed["RLWEB_URL"] = settings.PUBLIC_URL
    if missing := [name for name, value in needed.items() if not value]:
        raise CommandError(f"Set {', '.join(missing)}, or let `rlweb up` start everything.")


def become(program: Sequence[str]) -> NoReturn:
    os.execv(program[0], list(program))
