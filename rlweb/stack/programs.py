"""The command lines of the web server and the worker."""

import os
import socket
import sys

PYTHON = (sys.executable, "-m")


def usual_web_processes() -> int:
    """Returns one for every two cores, up to four. Past that, SQLite's one writer is the limit.

    It is one on macOS, where it is not safe to fork once libraries are loaded.
    """
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    return max(1, min(cores // 2, 4))


def web_command(listener: socket.socket, processes: int | None) -> list[str]:
    processes = processes or usual_web_processes()
    options = [f"--bind=fd://{listener.fileno()}", "--threads=8", "--timeout=120"]
    options.append(f"--workers={processes}")
    if processes > 1 and sys.platform == "linux":
        options.append("--preload")  # They then share the memory of their imports.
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
