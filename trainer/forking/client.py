"""Stands in for `python ARGUMENTS`, or for Ray's `setup_worker.py`, and has a fork do the work.

It is run as a file, and imports little, since every process of a job waits for it.
"""

import contextlib
import json
import os
import signal
import socket
import sys
from pathlib import Path

SOCKET = "fork-server"
"""The server's socket. It is in TMPDIR, which for rlweb's own Ray is a private folder."""
PATIENCE_S = 20
"""How long a server may take to answer. It accepts nothing until it has done the imports."""
_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def command() -> list[str]:
    """Returns what to put in place of `python` in a job's command. It ignores the job's path."""
    return [sys.executable, "-I", "-S", __file__]


def main(arguments: list[str]) -> None:
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        try:
            connection.settimeout(PATIENCE_S)
            connection.connect(str(Path(os.environ["TMPDIR"], SOCKET)))
            connection.recv(1)  # Nothing is asked until then, so giving up starts nothing twice.
            connection.settimeout(None)
            socket.send_fds(connection, [b"\n"], [0, 1, 2])
            connection.sendall(json.dumps(_request(arguments)).encode() + b"\n")
            pid = int(replies.readline())
        except (KeyError, OSError, ValueError):  # There is no server, or it has declined.
            _become_python(arguments)
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda number, _: _send(pid, number))
        try:
            status = int(replies.readline())
        except (OSError, ValueError):  # The fork's parent was killed, so nothing watches the fork.
            _send(-pid, signal.SIGKILL)
            status = -signal.SIGKILL
    _exit_with(status)


def _request(arguments: list[str]) -> dict[str, object]:
    return {
        "pid": os.getpid(),
        "arguments": arguments,
        "variables": dict(os.environ),
        "folder": str(Path.cwd()),
        "blocked_signals": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        "ignored_signals": [n for n in _PASSED_ON if signal.getsignal(n) == signal.SIG_IGN],
    }


def _become_python(arguments: list[str]) -> None:
    # The raylet names a language only where it wants a runtime env set up.
    if any(argument.startswith("--language=") for argument in arguments):
        from importlib.machinery import PathFinder

        ray = PathFinder.find_spec("ray")
        assert ray
        setup = Path(str(ray.origin)).parent / "_private/workers/setup_worker.py"
        arguments = [str(setup), *arguments]
    os.execv(sys.executable, [sys.executable, *arguments])


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def _exit_with(status: int) -> None:
    """Ends as the fork did. A negative status is the signal that killed it."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The fork's core is the one to keep.
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1:])
