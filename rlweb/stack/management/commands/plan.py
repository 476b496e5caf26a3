import json
from typing import Any

from django.core.management.base import CommandError, CommandParser

from rlweb.cluster.placement import Node
from rlweb.packages.selectors import Unstored
from rlweb.runs.selectors import planning
from rlweb.stack import command, preparation
from rlweb.web.templatetags.figures import amounts
from trainer.algorithms import load_rllib
from trainer.spec.blocks.code import PACKAGE
from trainer.spec.fields.value_types import ListOf, MappingOf, Number
from trainer.spec.paths import changed, describe

NODES = ListOf(
    MappingOf('a node, such as {"CPU": 4, "GPU": 1}', Number(0, 1e15)),
    'a list of nodes, such as [{"CPU": 4, "GPU": 1}]',
)
MAX_GPUS = 1024


class Command(command.Command):
    help = "Check a spec, and show its bundles and whether they fit."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("spec", help="a YAML or JSON file, or - for standard input")
        parser.add_argument("--nodes", metavar="FILE", help=f"place on these: {NODES.wanted}")
        parser.add_argument("--code", metavar="FOLDER", help="check its names against this code")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        data = command.read_file(options["spec"])
        nodes = _read_nodes(options["nodes"]) if options["nodes"] else None
        code = command.read_code(options["code"], data)
        preparation.migrate()
        load_rllib()
        plan = planning.plan(
            changed(data, {PACKAGE: code[0]}) if code else data, nodes, code and Unstored(*code)
        )
        self.warn(plan.checked.problems.warnings)
        plan.checked.valid_spec()
        if options["json"]:
            self.stdout.write(json.dumps(plan.to_data()))
            return
        if plan.is_unread:
            self.stdout.write(f"{plan.summary} `rlweb train --check` reads it, and trains nothing.")
            return
        demand = plan.checked.demand
        for index, bundle in enumerate(demand.everything):
            number = index if index < len(demand.bundles) else "+"
            line = f"{number:>3}  {bundle.role:<28} {amounts(bundle.resources):<20}"
            self.stdout.write(f"{line} {plan.node_of(index)}".rstrip())
        outside = " Those marked + must be free outside the bundles." if demand.outside else ""
        self.stdout.write(f"In all {amounts(plan.needs)}, placed by {demand.strategy}.{outside}")
        self.stdout.write(plan.summary)
        if plan.sweep:
            self.stdout.write(
                f"That is for one run. The spec makes a sweep of {plan.sweep.runs:,}."
            )
        if plan.fix:
            self.stdout.write(f"The smallest change that fits: {describe(plan.fix)}.")


def _read_nodes(name: str) -> list[Node]:
    try:
        nodes = NODES.clean(command.read_file(name))
    except ValueError as error:
        raise CommandError(f"{name}: {error}") from None
    if not nodes or any(node.get("GPU", 0) > MAX_GPUS for node in nodes):
        raise CommandError(f"{name}: Expected one node or more, each with at most {MAX_GPUS} GPUs.")
    return [Node(f"node {number}", resources) for number, resources in enumerate(nodes, start=1)]
