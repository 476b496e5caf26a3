import signal
import subprocess
import sys
import threading
from typing import Any

from django.core.management.base import CommandParser

from rlweb.celery import app
from rlweb.stack import command, pausing, preparation, programs, serving


class Command(command.Command):
    help = "Run one worker alone, for a Redis and a Ray that are there already."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--pause-on-stop",
            action="store_true",
            help="have runs save a checkpoint first, for a Ray that stops with this worker",
        )

    def handle(self, *args: Any, pause_on_stop: bool, **options: Any) -> None:
        serving.require_wiring()
        preparation.migrate()
        self.say("Starting a worker, with its schedule.")
        if not pause_on_stop:
            serving.exec_program(programs.worker_command())
        self._work_until_stopped()
        self.say("Stopping. Runs save a checkpoint, and go on at the next start.")
        app.conf.broker_write_url = "memory://"  # No worker is left to nudge.
        pausing.pause_runs(should_give_up=lambda: False)

    def _work_until_stopped(self) -> None:
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        with subprocess.Popen(programs.worker_command()) as worker:
            while not stop.wait(0.5):
                if worker.poll() is not None:
                    sys.exit("The worker has exited.")
            worker.kill()  # It holds no state, so it is not waited for.
