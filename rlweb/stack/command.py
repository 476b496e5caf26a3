"""What rlweb's commands share."""

import sys
from argparse import ArgumentTypeError
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

from django.core.management.base import BaseCommand, CommandError, CommandParser, OutputWrapper
from django.db import OperationalError

from rlweb.packages.archives import write_zip
from rlweb.packages.contents import Contents, Unacceptable
from rlweb.packages.folders import read_folder
from rlweb.packages.forms import NAME, name_after
from rlweb.web.errors import INPUT_ERRORS
from trainer.client.errors import Error, Refused
from trainer.client.server import Server
from trainer.client.text import printable
from trainer.command import drop_output, split_at_dashes
from trainer.spec import yaml_io
from trainer.spec.blocks.code import PACKAGE
from trainer.spec.fields.value_types import Number
from trainer.spec.paths import values_of
from trainer.spec.problems import Problems, SpecError, lines

_DJANGOS_OPTIONS = {"--version", "--verbosity", "--settings", "--pythonpath", "--traceback"}


class Command(BaseCommand):
    requires_system_checks = ()
    suppressed_base_arguments = _DJANGOS_OPTIONS | {"--no-color", "--force-color"}
    stderr: OutputWrapper

    def run_from_argv(self, argv: list[str]) -> None:
        """Runs the command, and prints an error as a plain line, with no traceback."""
        options = vars(self.create_parser(argv[0], argv[1]).parse_args(argv[2:]))
        try:
            self.execute(**options)
        except (CommandError, Error, *INPUT_ERRORS) as error:
            sys.exit(printable(str(error)))
        except OperationalError as error:
            sys.exit(f"Cannot use the database: {str(error).strip().splitlines()[0]}")
        except KeyboardInterrupt:
            sys.exit(130)
        except BrokenPipeError:
            drop_output()

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        self._called_from_command_line = True
        return super().create_parser(prog_name, subcommand, **kwargs)

    def say(self, text: str) -> None:
        self.stderr.write(printable(text), style_func=str)

    def warn(self, warnings: dict[str, list[str]]) -> None:
        for line in lines(warnings):
            self.say(f"Warning: {line}")

    def upload_code(self, server: Server, name: str, contents: Contents, project: str) -> str:
        """Stores the code on the server, and returns the snapshot's name.

        Files that the server already has are not sent.
        """
        about = {"as_is": True, "modified": contents.is_modified, "project": project}
        query = about | {"commit": contents.commit or None}
        route = f"packages/{quote(name)}"
        try:
            stored = server.call("POST", f"{route}@{contents.digest}", query=query)
        except Refused as refusal:
            if refusal.status != HTTPStatus.NOT_FOUND:
                raise
            stored = server.call("POST", route, write_zip(contents.files), query=query)
        snapshot = stored["package"]
        self.say(f"Code: {snapshot}, of {len(contents.files):,} files")
        for path, reason in list(contents.left_out.items())[:10]:
            self.say(f"  Left out {path}: {reason}")
        return snapshot


class ScriptCommand(Command):
    """A command that keeps what follows `--` for the script that it runs."""

    def run_from_argv(self, argv: list[str]) -> None:
        own_args, self.script_args = split_at_dashes(argv)
        super().run_from_argv(own_args)


def add_project(parser: CommandParser) -> None:
    parser.add_argument("--project", default="", metavar="NAME", help="if not the default one")


def read_bytes(name: str) -> bytes:
    """Returns a file's content, or standard input for `-`.

    Just enough of a large file is read to refuse it.
    """
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            return file.read(yaml_io.MAX_BYTES + 1)
    except OSError as error:
        raise CommandError(f"Cannot read {name}: {error.strerror}.") from None


def read_file(name: str) -> Any:
    """Returns the data in a YAML or JSON file."""
    try:
        return yaml_io.read(read_bytes(name))
    except yaml_io.Unreadable as error:
        raise CommandError(f"Cannot read {name}. {error}") from None


def read_code(folder: str | None, spec: Any) -> tuple[str, Contents] | None:
    """Returns the package's name, which is the spec's or else the folder's, and its files."""
    if folder is None or not isinstance(spec, dict):
        return None
    problems = Problems()
    given = values_of({"code": spec.get("code")}, problems).get(PACKAGE)
    if problems.errors:
        raise SpecError(problems.errors)
    try:
        contents = read_folder(Path(folder))
        default = name_after(str(Path(folder).resolve()))
        return NAME.clean(str(given or default).partition("@")[0]), contents
    except Unacceptable as error:
        raise CommandError(f"{folder}: {error}") from None
    except ValueError as error:
        raise SpecError({PACKAGE: [str(error)]}) from None


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            return int(Number(low, high, whole=True).clean(text))
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return parse
