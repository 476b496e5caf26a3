from typing import Any

from django.core.management.base import CommandParser

from rlweb.experiments import downloads
from rlweb.stack import command, preparation
from trainer.algorithms import load_rllib


class Command(command.Command):
    help = "Write a Python script that trains a spec with RLlib alone."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("spec", help="a YAML or JSON file, or - for standard input")

    def handle(self, *args: Any, **options: Any) -> None:
        data = command.read_file(options["spec"])
        preparation.migrate()
        load_rllib()
        self.stdout.write(downloads.as_script(data))
