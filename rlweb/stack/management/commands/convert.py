import json
from typing import Any

from django.core.management.base import CommandError, CommandParser

from rlweb.stack import command
from trainer.algorithms import load_rllib
from trainer.conversion import files
from trainer.conversion.draft import Level
from trainer.spec import yaml_io
from trainer.spec.problems import SpecError

_HINTS = {"env": " Give --env.", "algorithm": " Give --algorithm.", "run": " Give --algorithm."}


class Command(command.Command):
    help = "Turn `rllib train` YAML, Tune's params.json or a flat dict into specs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="or - for standard input")
        parser.add_argument("--algorithm", default="", help="in place of the file's, if any")
        parser.add_argument("--env", default="", help="in place of the file's, if any")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        source = command.read_bytes(options["file"])
        load_rllib()
        try:
            converted = files.convert(source, options["algorithm"], options["env"])
        except SpecError as error:
            lacks_algorithm = any(key.endswith("algorithm") for key in error.errors)
            hint = _HINTS["algorithm"] if lacks_algorithm else ""
            raise CommandError(f"{error}{hint}") from None
        if options["json"]:
            self.stdout.write(json.dumps(files.to_data(converted)))
            return
        self.stdout.write("---\n".join(yaml_io.write(conversion.spec) for conversion in converted))
        for conversion in converted:
            if len(converted) > 1:
                self.say(f"\n{conversion.spec['name']}")
            for note in (note for note in conversion.notes if note.level != Level.MINOR):
                hint = _HINTS.get(note.key, "") if note.level == Level.ASKED else ""
                self.say(f"{note.key}: {note.message}{hint}")
            if minor := [note.key for note in conversion.notes if note.level == Level.MINOR]:
                self.say(f"Left out with no effect (--json says why): {', '.join(minor)}")
