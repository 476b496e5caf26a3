from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser
from django.template.defaultfilters import filesizeformat

from rlweb.stack import backups, command


class Command(command.Command):
    help = "Write the database, checkpoints and code to one zip. Runs go on meanwhile."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="a new file, such as rlweb.zip")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            missing = backups.back_up(file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        if missing:
            self.say(f"Stored files that are missing: {len(missing):,}, such as {min(missing)}.")
        size = filesizeformat(file.stat().st_size)
        self.say(f"Backed up {settings.DATA_DIR}: {size}. It holds secrets, so keep it private.")
        self.stdout.write(str(file))
