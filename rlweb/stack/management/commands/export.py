import sys
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from rlweb.metrics import event_files
from rlweb.metrics.export import table_of
from rlweb.runs.models import Run
from rlweb.stack import command, preparation
from rlweb.web.tables import FORMATS

_BINARY = {"parquet": "metrics.parquet", event_files.FORMAT: "events.zip"}


class Command(command.Command):
    help = "Write all of a run's metrics to standard output, a row per iteration."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("run", type=command.whole_number(1, 2**53), help="the run's id")
        parser.add_argument("--format", choices=[*FORMATS, event_files.FORMAT], default="csv")
        parser.add_argument(
            "--superseded", action="store_true", help="also the rows that a resume went back on"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        preparation.migrate()
        run = Run.objects.filter(pk=options["run"]).first()
        if run is None:
            raise CommandError(f"There is no run {options['run']} in {settings.DATA_DIR}.")
        chosen = options["format"]
        if chosen in _BINARY and sys.stdout.isatty():
            raise CommandError(f"It is not text. Send it to a file, with > {_BINARY[chosen]}.")
        if chosen != event_files.FORMAT:
            pieces = FORMATS[chosen].write(table_of(run, superseded=options["superseded"]))
        elif options["superseded"]:
            raise CommandError(event_files.NO_SUPERSEDED)
        else:
            pieces = event_files.zip_of(run)
        for piece in pieces:
            if chosen in _BINARY:
                sys.stdout.buffer.write(piece)
            else:
                self.stdout.write(piece.decode(), ending="")
