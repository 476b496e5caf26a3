import contextlib
import json
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from rlweb.datafolder import Wiring
from rlweb.stack import command, plans, preparation
from rlweb.stack.server import connect_locally
from trainer.algorithms import load_rllib
from trainer.client.errors import Error
from trainer.spec.problems import SpecError

PATIENCE_S = 10
"""How long the server may take. Planning here takes about as long."""


class Command(command.Command):
    help = "Check a spec, and show its bundles and whether they fit."

    def add_arguments(self, parser: CommandParser) -> None:
        wanted = plans.NODES.wanted
        parser.add_argument("spec", help="a YAML or JSON file, or - for standard input")
        parser.add_argument("--nodes", metavar="FILE", help=f"place on these: {wanted}")
        parser.add_argument("--code", metavar="FOLDER", help="check its names against this code")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        spec = command.read_file(options["spec"])
        nodes = _read_nodes(options["nodes"]) if options["nodes"] else None
        answer = _answer(spec, nodes, command.read_code(options["code"], spec))
        self.warn(answer.warnings)
        if answer.errors:
            raise SpecError(answer.errors)
        self.stdout.write(json.dumps(answer.plan) if options["json"] else "\n".join(answer.lines))


def _answer(
    spec: Any, nodes: list[plans.Resources] | None, code: plans.Code | None
) -> plans.Answer:
    """Asks this data folder's server. If none answers, or the code is too large, plans here."""
    if Wiring.is_noted_in(settings.DATA_DIR):
        with contextlib.suppress(CommandError, Error), connect_locally() as server:
            question = plans.Question.of(spec, nodes, code).model_dump_json()
            reply = server.call("POST", "plan/command", question.encode(), timeout=PATIENCE_S)
            return plans.Answer(**reply)
    preparation.migrate()
    load_rllib()
    return plans.answer(spec, nodes, code)


def _read_nodes(name: str) -> list[plans.Resources]:
    try:
        return plans.clean_nodes(command.read_file(name))
    except ValueError as error:
        raise CommandError(f"{name}: {error}") from None
