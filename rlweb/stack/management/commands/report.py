import sys
from typing import Any

from django.core.management.base import CommandParser

from rlweb.stack import command
from rlweb.stack.server import connect
from trainer import command as light


class Command(command.ScriptCommand):
    help = light.REPORT_HELP

    def add_arguments(self, parser: CommandParser) -> None:
        light.add_report_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["offline"]:
            sys.exit(light.report(options, self.script_args, None))
        with connect() as server:
            sys.exit(light.report(options, self.script_args, (server.url, server.token)))
