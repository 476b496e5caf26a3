import contextlib
from typing import Any

from django.core.management.base import CommandParser

from rlweb.stack import command, serving
from rlweb.stack.supervisor import Supervisor


class Command(command.Command):
    help = "Start the web server, the worker, the broker and Ray, and print a sign-in link."

    def add_arguments(self, parser: CommandParser) -> None:
        serving.add_address(parser)
        cpus = command.whole_number(1, 10_000)
        parser.add_argument("--cpus", type=cpus, help="for Ray to give out; default all")

    def handle(self, *args: Any, host: str, port: int, cpus: int | None, **options: Any) -> None:
        Supervisor(self.say, self._announce).run(host, port, cpus)

    def say(self, text: str) -> None:
        # The terminal may be gone, and the parts must be shut down all the same.
        with contextlib.suppress(OSError):
            super().say(text + "\n")

    def _announce(self, link: str) -> None:
        self.stdout.write(link)
        self.stdout.flush()
