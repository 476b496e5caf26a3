import sys
from typing import Any

from django.core.management.base import CommandParser

from rlweb.stack import command
from rlweb.stack.server import connect
from trainer import command as light


class Command(command.Command):
    help = light.SYNC_HELP

    def add_arguments(self, parser: CommandParser) -> None:
        light.add_sync_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        with connect() as server:
            sys.exit(light.sync(options, server.url, server.token))
