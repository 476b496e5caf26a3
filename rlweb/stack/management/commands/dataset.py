from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import CommandParser

from rlweb.datafolder import with_home
from rlweb.datasets import services
from rlweb.stack import command, preparation
from rlweb.web.errors import InvalidInput


class Command(command.Command):
    help = "Register Parquet data for offline algorithms, under a name that specs can give."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("path", help="a Parquet file, or a folder of them")

    def handle(self, *args: Any, name: str, path: str, **options: Any) -> None:
        preparation.migrate()
        try:
            dataset = services.register(name, str(with_home(path).absolute()))
        except ValidationError as error:
            raise InvalidInput(error.message_dict) from None
        self.stdout.write(f"{dataset}: {dataset.rows:,} rows of {', '.join(dataset.columns)}")
