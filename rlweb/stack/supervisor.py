"""`rlweb up`: starts the parts, restarts any that dies, and ends them all in order."""

import fcntl
import shutil
import signal
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import FrameType

from django.conf import settings

from rlweb.accounts.services import first_administrator, issue_sign_in_path
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.selectors import heartbeat
from rlweb.cluster.services import forget_heartbeats
from rlweb.datafolder import Wiring
from rlweb.runs import lifecycle
from rlweb.runs.models import ON_CLUSTER, Job, Lease, State
from rlweb.stack import preparation, processes
from rlweb.stack.parts import Parts
from rlweb.stack.processes import Part

START_PATIENCE_S = 180
STOP_PATIENCE_S = 60
MAX_QUICK_RESTARTS = 5
TRACK_EVERY_S = 5
"""Walking the process table each second would take 3% of a CPU from training."""
SHUT_DOWN = "rlweb was shut down."


class CannotRun(Exception):
    """Its message is one line for the user."""


class Supervisor:
    def __init__(self, say: Callable[[str], None], announce: Callable[[str], None]) -> None:
        self._say = say
        self._announce = announce
        self._interruptions = 0
        self._tracked_at = 0.0
        self._record = settings.DATA_DIR / "processes.json"

    def run(self, port: int, cpus: int | None) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._interrupt)
        with ExitStack() as cleanup:
            self._lock_data_folder(cleanup)
            processes.kill_recorded(self._record)
            listener = cleanup.enter_context(_listen(port))
            self._say(f"Data folder  {settings.DATA_DIR}")
            preparation.migrate()
            preparation.compress_plotly()
            forget_heartbeats()
            Lease.objects.all().delete()

            # Not under TMPDIR, which on macOS leaves too little of a socket's 104 bytes for Ray.
            runtime = Path(tempfile.mkdtemp(prefix="rlweb-", dir="/tmp"))
            cleanup.callback(shutil.rmtree, runtime, ignore_errors=True)
            parts = Parts(listener, runtime, cpus)
            parts.wiring.write(settings.DATA_DIR)
            cleanup.callback(Wiring.remove, settings.DATA_DIR)
            cleanup.callback(self._shut_down, parts)
            if self._start(parts):
                link = parts.wiring.url + issue_sign_in_path(first_administrator())
                self._say("\nrlweb is up. Ctrl-C stops it. This link signs you in, once:\n")
                self._announce(link)
                self._watch(parts)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._interruptions += 1

    def _lock_data_folder(self, cleanup: ExitStack) -> None:
        lock = cleanup.enter_context((settings.DATA_DIR / "up.lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            where = f", at {settings.WIRING.url}" if settings.WIRING.url else ""
            raise CannotRun(f"rlweb is already running on {settings.DATA_DIR}{where}.") from None

    def _start(self, parts: Parts) -> bool:
        """False if interrupted."""
        if parts.broker is None:
            self._say("Broker       ready, on a SQLite file (no redis-server was found)")
        began = time.monotonic()
        for part in parts.all:
            part.start()
        waiting = list(parts.all)
        while waiting or not heartbeat(Heartbeat.Part.RAY).is_fresh:
            self._track(parts)
            if self._interruptions:
                return False
            for part in parts.all:
                if part.has_exited:
                    raise CannotRun(f"{part.name} exited as it started. See {part.log}")
                if part in waiting and part.is_ready():
                    waiting.remove(part)
                    self._say(f"{part.name:<12} ready, {part.detail}")
            if time.monotonic() - began > START_PATIENCE_S:
                late = (waiting or [parts.worker])[0]
                raise CannotRun(
                    f"{late.name} is not ready after {START_PATIENCE_S} s. See {late.log}"
                )
            time.sleep(0.25)
        return True

    def _watch(self, parts: Parts) -> None:
        restarts: Counter[tuple[str, int]] = Counter()
        while not self._interruptions:
            if time.monotonic() - self._tracked_at > TRACK_EVERY_S:
                self._track(parts)
            for part in (part for part in parts.all if part.has_exited):
                this_minute = (part.name, int(time.monotonic() // 60))
                restarts[this_minute] += 1
                if restarts[this_minute] > MAX_QUICK_RESTARTS:
                    raise CannotRun(f"{part.name} keeps exiting. See {part.log}")
                self._say(f"{part.name} has exited, and is being started again. See {part.log}")
                part.end()
                part.start()
            time.sleep(1)

    def _track(self, parts: Parts) -> None:
        for part in parts.all:
            part.note_descendants()
        processes.record(self._record, parts.all)
        self._tracked_at = time.monotonic()

    def _shut_down(self, parts: Parts) -> None:
        try:
            self._say("Stopping. Live runs save a checkpoint first; Ctrl-C again skips that.")
            self._interruptions = 0
            # The worker goes first, or it would start a queued run on each CPU that is freed.
            # It holds no state, so it is not waited for.
            processes.kill(parts.worker.family)
            self._stop_runs(parts.web, parts.ray)
        finally:
            for part in parts.all[::-1]:
                part.end()
            self._record.unlink(missing_ok=True)
        for job in Job.objects.filter(state__in=ON_CLUSTER):
            lifecycle.move(job, ON_CLUSTER, State.STOPPED, f"{SHUT_DOWN} No checkpoint was saved.")
        forget_heartbeats()
        self._say("rlweb has stopped.")

    def _stop_runs(self, *needed: Part) -> None:
        jobs = Job.objects.filter(state__in=ON_CLUSTER)
        for job in jobs.all():
            lifecycle.move(job, [State.STARTING, State.RUNNING], State.STOPPING, SHUT_DOWN)
        deadline = time.monotonic() + STOP_PATIENCE_S
        while jobs.exists() and time.monotonic() < deadline and not self._interruptions:
            if any(part.has_exited for part in needed):
                return
            time.sleep(0.2)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise CannotRun(
            f"Cannot listen on port {port}: {cause}. Choose another with --port."
        ) from None
