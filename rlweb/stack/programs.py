"""The command lines of the web server and the worker."""

import socket
import sys

PYTHON = (sys.executable, "-m")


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
        # A request that crosses the closing of its idle connection is lost, so outlast the pauses
        # of clients that poll, and the minute for which proxies commonly keep a connection.
        "--keep-alive=75",
        "--graceful-timeout=2",
        "--no-control-socket",
        "rlweb.wsgi",
    ]


def worker_command() -> list[str]:
    """Returns the command of the worker: one process, with its schedule in a thread."""
    options = ["--pool=solo", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    return [*PYTHON, "celery", "--quiet", "--app=rlweb.celery", "worker", *options]
