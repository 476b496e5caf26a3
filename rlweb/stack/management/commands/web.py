from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from rlweb.stack import command, preparation, programs, serving


class Command(command.Command):
    help = "Run one web server alone, for a Redis and a Ray that are there already."

    def add_arguments(self, parser: CommandParser) -> None:
        serving.add_address(parser)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        serving.require_wiring()
        listener = serving.listen(host, port)
        listener.set_inheritable(True)
        preparation.migrate()
        preparation.compress_plotly()
        serving.exec_program(programs.web_command(listener, settings.WEB_PROCESSES))
