from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from rlweb.runs.models import Run
from rlweb.stack import backups, command


class Command(command.Command):
    help = "Unpack a backup into a new data folder, which RLWEB_DATA_DIR names."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="a zip that `rlweb backup` wrote")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            live = backups.restore(file)
        except OSError as error:
            raise CommandError(f"Cannot restore {file}: {error.strerror}.") from None
        self.say(f"Restored into {settings.DATA_DIR}. Runs: {Run.objects.count():,}.")
        if live:
            self.say(f"Live at the time, and now stopped, ready to be resumed: {live:,}.")
