"""Does the imports once, and then forks for each client. It needs Linux.

The server itself reads no request and runs none of a job's code, so each fork begins the same. For
a client it forks a monitor, which forks the process that was asked for and waits for it. Jobs
therefore go on if the server dies.

It is run as a file: under `-m`, each of RLlib's connectors would search every module for the
source of the outermost frames.
"""

import contextlib
import json
import os
import select
import signal
import socket
import sys
from pathlib import Path

from trainer.forking import client
from trainer.forking.template import Request, Template, Unforkable
from trainer.ray_internals import workers


def main() -> None:
    path = Path(os.environ["TMPDIR"], client.SOCKET)
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(1024)  # A client that comes during the imports waits for them.
    try:
        template = Template()
    except Unforkable as reason:
        print(f"Jobs start without the fork server, as {reason}.")
        return
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the monitors.
    while True:
        connection, _ = listener.accept()
        if template.is_outdated():
            print("The installed packages have changed, so the fork server starts again.")
            os.execve(sys.executable, sys.orig_argv, template.variables_at_start)
        with contextlib.suppress(OSError):  # With no memory to fork in, the client is declined.
            if os.fork() == 0:
                break
        connection.close()
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    template.run(_fork_for(connection, template))


def _fork_for(connection: socket.socket, template: Template) -> Request:
    """Returns only in the new process. This one stays as its monitor, and exits when it ends."""
    try:
        connection.sendall(b"\n")
        _, streams, _, _ = socket.recv_fds(connection, 1, 3)
        with connection.makefile("rb") as lines:
            request = template.prepare(Request(**json.loads(lines.readline())))
        if (pid := os.fork()) == 0:
            os.setpgid(0, 0)  # Ray kills a worker's whole group when the worker ends.
            # The client learns of it before it does anything, and so never starts a second.
            connection.sendall(b"%d\n" % os.getpid())
            connection.close()
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
                os.close(stream)
            return request
        for stream in streams:
            os.close(stream)
        _monitor(pid, connection)
    except Unforkable as reason:
        print(f"A process starts without the fork server, as {reason}.")
    except (OSError, ValueError):  # The client has gone.
        pass
    os._exit(0)


def _monitor(pid: int, connection: socket.socket) -> None:
    """Tells the client how the process ended. If the client is killed, so is the process."""
    workers.set_process_title("rlweb fork monitor")
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if connection.fileno() in select.select([connection.fileno(), woken], [], [])[0]:
            os.kill(pid, signal.SIGKILL)
            os.killpg(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            return
        os.read(woken, 1024)
    connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))


if __name__ == "__main__":
    main()
