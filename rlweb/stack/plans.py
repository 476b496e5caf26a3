"""What `rlweb plan` prints. A running server works it out, as it has RLlib imported already."""

import base64
import json
from typing import Any

import pydantic

from rlweb.cluster.placement import Node
from rlweb.packages.archives import read_zip, write_zip
from rlweb.packages.contents import Contents, Unacceptable
from rlweb.packages.selectors import Unstored
from rlweb.runs.selectors import planning
from rlweb.web.errors import InvalidInput
from rlweb.web.templatetags.figures import amounts
from trainer.spec import yaml_io
from trainer.spec.blocks.code import PACKAGE
from trainer.spec.fields.value_types import ListOf, MappingOf, Number
from trainer.spec.paths import changed, describe

NODES = ListOf(
    MappingOf('a node, such as {"CPU": 4, "GPU": 1}', Number(0, 1e15)),
    'a list of nodes, such as [{"CPU": 4, "GPU": 1}]',
)
MAX_GPUS = 1024

Resources = dict[str, float]
Code = tuple[str, Contents]
"""A package's name and its files."""


class Answer(pydantic.BaseModel):
    warnings: dict[str, list[str]]
    errors: dict[str, list[str]] = {}
    plan: dict[str, Any] = {}
    lines: list[str] = []


class Question(pydantic.BaseModel, extra="forbid"):
    """The command's arguments, as they travel to the server."""

    spec: str
    """As YAML or JSON."""
    nodes: list[Resources] | None = None
    package: str = ""
    code: str = ""
    """The package as a zip, in Base64."""

    @classmethod
    def of(cls, spec: Any, nodes: list[Resources] | None, code: Code | None) -> "Question":
        question = cls(spec=json.dumps(spec), nodes=nodes)
        if code:
            question.package = code[0]
            question.code = base64.b64encode(write_zip(code[1].files)).decode()
        return question

    def answer(self) -> Answer:
        try:
            spec = yaml_io.read(self.spec)
            nodes = None if self.nodes is None else clean_nodes(self.nodes)
            files = read_zip(base64.b64decode(self.code), as_is=True) if self.code else None
        except (yaml_io.Unreadable, Unacceptable, ValueError) as error:
            raise InvalidInput({"body": [str(error)]}) from None
        return answer(
            spec, nodes, (self.package, files) if files and isinstance(spec, dict) else None
        )


def clean_nodes(given: Any) -> list[Resources]:
    """Returns the resources of each node, or raises ValueError."""
    nodes = NODES.clean(given)
    if not nodes or any(node.get("GPU", 0) > MAX_GPUS for node in nodes):
        raise ValueError(f"Expected one node or more, each with at most {MAX_GPUS} GPUs.")
    return nodes


def answer(spec: Any, nodes: list[Resources] | None, code: Code | None) -> Answer:
    """Plans a spec in no project, so that it may use any code and has no limit."""
    named = [Node(f"node {number}", node) for number, node in enumerate(nodes or (), start=1)]
    plan = planning.plan(
        changed(spec, {PACKAGE: code[0]}) if code else spec, named, code and Unstored(*code)
    )
    problems = plan.checked.problems
    if problems.errors:
        return Answer(warnings=problems.warnings, errors=problems.errors)
    return Answer(warnings=problems.warnings, plan=plan.to_data(), lines=_lines(plan))


def _lines(plan: planning.Plan) -> list[str]:
    if plan.is_unread:
        return [f"{plan.summary} `rlweb train --check` reads it, and trains nothing."]
    demand, lines = plan.checked.demand, []
    for index, bundle in enumerate(demand.everything):
        number = index if index < len(demand.bundles) else "+"
        line = f"{number:>3}  {bundle.role:<28} {amounts(bundle.resources):<20}"
        lines.append(f"{line} {plan.node_of(index)}".rstrip())
    outside = " Those marked + must be free outside the bundles." if demand.outside else ""
    lines += [f"In all {amounts(plan.needs)}, placed by {demand.strategy}.{outside}", plan.summary]
    if plan.sweep:
        lines.append(f"That is for one run. The spec makes a sweep of {plan.sweep.runs:,}.")
    if plan.fix:
        lines.append(f"The smallest change that fits: {describe(plan.fix)}.")
    return lines
