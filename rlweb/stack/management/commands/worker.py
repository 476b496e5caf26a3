from typing import Any

from rlweb.stack import command, preparation, programs, serving


class Command(command.Command):
    help = "Run one worker alone, for a Redis and a Ray that are there already."

    def handle(self, *args: Any, **options: Any) -> None:
        serving.require_wiring()
        preparation.migrate()
        self.say("Starting a worker, with its schedule.")
        serving.become(programs.worker_command())
