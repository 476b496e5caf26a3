import contextlib
from typing import Any

from django.core.management.base import CommandError, CommandParser

from rlweb.stack import command
from rlweb.stack.supervisor import CannotRun, Supervisor


class Command(command.Command):
    help = "Start the web server, the worker, the broker and Ray, and print a sign-in link."

    def add_arguments(self, parser: CommandParser) -> None:
        port, cpus = command.whole_number(0, 65535), command.whole_number(1, 10_000)
        parser.add_argument(
            "--port", type=port, default=8000, help="default 8000; 0 for any free one"
        )
        parser.add_argument("--cpus", type=cpus, help="for Ray to give out; default all")

    def handle(self, *args: Any, port: int, cpus: int | None, **options: Any) -> None:
        try:
            Supervisor(self.say, self._announce).run(port, cpus)
        except CannotRun as error:
            raise CommandError(error) from None

    def say(self, text: str) -> None:
        # The terminal may be gone, and the parts must be shut down all the same.
        with contextlib.suppress(OSError):
            super().say(text + "\n")

    def _announce(self, link: str) -> None:
        self.stdout.write(link)
        self.stdout.flush()
