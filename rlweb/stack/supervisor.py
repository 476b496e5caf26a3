"""`rlweb up`: starts the parts, restarts any that dies, and ends them all in order."""

import shutil
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import FrameType

from django.conf import settings
from django.core.management.base import CommandError
from django.template.defaultfilters import pluralize

from rlweb.accounts.services import first_administrator, issue_sign_in_path
from rlweb.celery import app
from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.selectors import heartbeat
from rlweb.cluster.services import forget_heartbeats
from rlweb.datafolder import Wiring
from rlweb.runs.models import ON_CLUSTER, Lease, State, jobs_on_ray
from rlweb.scheduler import retries
from rlweb.stack import health, logs, pausing, preparation, processes, serving
from rlweb.stack.local_token import LocalToken
from rlweb.stack.parts import Parts
from rlweb.stack.processes import ChildProcess
from rlweb.stack.watchdog import Watchdog

START_PATIENCE_S = 180
START_ATTEMPTS = 3
"""How often each part may exit before rlweb is up. After that, it is always started again."""
TRACK_EVERY_S = 5
"""Walking the process table each second would take 3% of a CPU from training."""


class Supervisor:
    def __init__(self, say: Callable[[str], None], announce: Callable[[str], None]) -> None:
        self._say = say
        self._announce = announce
        self._interruptions = 0
        self._tracked_at = 0.0
        self._record = settings.DATA_DIR / "processes.json"

    def run(self, host: str, port: int, cpus: int | None) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._interrupt)
        app.conf.broker_write_url = "memory://"  # No worker is left by the time this nudges one.
        with ExitStack() as cleanup:
            cleanup.enter_context(preparation.alone())
            processes.clean_up_after(self._record)
            listener = cleanup.enter_context(serving.listen(host, port))
            self._say(f"Data folder  {settings.DATA_DIR}")
            preparation.migrate()
            preparation.compress_plotly()
            forget_heartbeats()
            Lease.objects.all().delete()

            # Not under TMPDIR, which on macOS leaves too little of a socket's 104 bytes for Ray.
            runtime = Path(tempfile.mkdtemp(prefix="rlweb-", dir="/tmp"))
            cleanup.callback(shutil.rmtree, runtime, ignore_errors=True)
            parts = Parts(listener, runtime, cpus)
            self._check_external_parts(parts)
            token = LocalToken(parts.wiring)
            cleanup.callback(token.revoke)
            cleanup.callback(Wiring.remove, settings.DATA_DIR)
            cleanup.callback(self._shut_down, parts)
            if self._start(parts):
                link = parts.url + issue_sign_in_path(first_administrator())
                self._say("\nrlweb is up. Ctrl-C stops it. This link signs you in, once:\n")
                self._announce(link)
                self._watch(parts, token)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._interruptions += 1

    def _check_external_parts(self, parts: Parts) -> None:
        """Checks the Redis and the Ray that rlweb was given.

        With no Ray, results can still be read, so that is no reason not to start.
        """
        wiring = parts.wiring
        if Wiring.given().broker_url:
            if not health.broker_answers(wiring.broker_url):
                raise CommandError("No Redis answers at RLWEB_REDIS_URL. Is its password right?")
            self._say("Redis        ready, at RLWEB_REDIS_URL")
        elif parts.broker is None:
            self._say("Broker       ready, on a SQLite file (no redis-server was found)")
        if parts.ray is None:
            try:
                count = len(RayClient(wiring.ray_url, wiring.ray_token).nodes())
            except RayUnavailable as error:
                self._say(f"Ray          not ready, so runs will wait. {error}")
            else:
                self._say(f"Ray          ready, {count} node{pluralize(count)} at {wiring.ray_url}")

    def _start(self, parts: Parts) -> bool:
        """Starts the parts and waits until they are ready. Returns False if interrupted."""
        began = time.monotonic()
        for part in parts.all:
            part.start()
        waiting = list(parts.all)
        exits = Counter[str]()
        while waiting or (parts.ray and not heartbeat(Heartbeat.Component.RAY).is_fresh):
            self._track(parts)
            if self._interruptions:
                return False
            for part in parts.all:
                if part.has_exited:
                    exits[part.name] += 1
                    if exits[part.name] == START_ATTEMPTS:
                        raise CommandError(f"{part.name} exited as it started. See {part.log}")
                    part.end()
                    part.start()
                if part in waiting and part.is_ready():
                    waiting.remove(part)
                    self._say(f"{part.name:<12} ready, {part.detail}")
            if time.monotonic() - began > START_PATIENCE_S:
                late = (waiting or [parts.worker])[0]
                raise CommandError(
                    f"{late.name} is not ready after {START_PATIENCE_S} s. See {late.log}"
                )
            time.sleep(0.25)
        return True

    def _watch(self, parts: Parts, token: LocalToken) -> None:
        watchdogs = [Watchdog(part, self._say) for part in parts.all]
        while not self._interruptions:
            if time.monotonic() - self._tracked_at > TRACK_EVERY_S:
                self._track(parts)
                for part in parts.all:
                    logs.rotate(part.log)
            for watchdog in watchdogs:
                watchdog.restart_if_needed()
            token.replace_if_revoked()
            time.sleep(1)

    def _track(self, parts: Parts) -> None:
        for part in parts.all:
            part.note_descendants()
        processes.record(self._record, parts.all, parts.runtime)
        self._tracked_at = time.monotonic()

    def _shut_down(self, parts: Parts) -> None:
        try:
            self._interruptions = 0
            processes.kill(parts.worker.family)  # It holds no state, so it is not waited for.
            if parts.ray:
                self._pause_runs(parts.web, parts.ray)
            else:
                self._say("Stopping. Runs go on in the cluster, and report once rlweb is back.")
        finally:
            for part in parts.all[::-1]:
                part.end()
            self._record.unlink(missing_ok=True)
        for job in jobs_on_ray() if parts.ray else ():
            retries.end(job, ON_CLUSTER, State.FAILED, retries.PAUSED, died=True)
        forget_heartbeats()
        self._say("rlweb has stopped.")

    def _pause_runs(self, *needed: ChildProcess) -> None:
        saving = " Runs save a checkpoint, and go on at the next start. Ctrl-C again skips saving."
        self._say("Stopping." + (saving if jobs_on_ray().exists() else ""))
        pausing.pause_runs(
            lambda: self._interruptions > 0 or any(part.has_exited for part in needed)
        )
