import json
import os
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from rlweb.packages.folders import project_folder_of
from rlweb.scripts.typed import read_override
from rlweb.stack import command
from rlweb.stack.server import connect
from trainer.client import Run, Script
from trainer.client.commands import wait_for
from trainer.spec.blocks.code import PACKAGE, REQUIREMENTS
from trainer.spec.blocks.fast_path import FAST_PATH
from trainer.spec.blocks.source import VARIABLES
from trainer.spec.paths import changed, spec_from


class Command(command.ScriptCommand):
    help = "Run a script as `python SCRIPT ARGS` would. Each Algorithm that it builds is a run."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.usage = "%(prog)s SCRIPT [options] [-- ARGS]"
        parser.add_argument("script", type=Path)
        parser.add_argument(
            "--code",
            type=Path,
            metavar="FOLDER",
            help="the code to take; by default the script's git work tree, or else its folder",
        )
        parser.add_argument(
            "--requirements",
            action="store_true",
            help="install the code's requirements.txt for the script",
        )
        parser.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="PATH=VALUE",
            help="lay a setting over the script's config, as in training.lr=0.002",
        )
        parser.add_argument(
            "--env",
            action="append",
            default=[],
            metavar="NAME[=VALUE]",
            help="give the script a variable, by default with its value here; it may be a secret",
        )
        parser.add_argument(
            "--config-only",
            action="store_true",
            help="train its config without its loop; --set then also takes stop.NAME",
        )
        parser.add_argument(
            "--no-fast-path", action="store_true", help="train with RLlib's own parts alone"
        )
        parser.add_argument("--wait", action="store_true", help="follow it until it ends")
        command.add_project(parser)
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        root, source = _locate(options["script"], options["code"])
        try:
            overrides = dict(
                read_override(text, with_stop=options["config_only"]) for text in options["set"]
            )
        except ValueError as error:
            raise CommandError(f"--set: {error}") from None
        if options["no_fast_path"]:
            overrides[FAST_PATH] = False
        spec = {"source": source | {"args": self.script_args}, **spec_from(overrides)}
        if options["requirements"]:
            spec = changed(spec, {REQUIREMENTS: True})
        variables = _variables(options["env"])
        code = command.read_code(str(root), spec)
        assert code
        with connect() as server:
            spec = changed(spec, {PACKAGE: self.upload_code(server, *code, options["project"])})
            if variables:
                stored = server.call("POST", "variables", {"values": variables})
                spec = changed(spec, {VARIABLES: stored["key"]})
            kind = Run if options["config_only"] else Script
            query = {"project": options["project"]}
            launched = kind(server, server.call("POST", f"{kind.kind}s", spec, query=query))
            self.say(f"Launched {launched.name}: {launched.url}")
            if options["config_only"]:
                self.warn(launched.data["warnings"])
                if not spec.get("stop"):
                    self.say("It trains until it is stopped. To end it, --set stop.iterations=N.")
            if options["wait"]:
                wait_for(launched)
        runs = launched.data.get("runs", [launched.id])
        summary = {"id": launched.id, "state": launched.state, "runs": runs}
        self.stdout.write(json.dumps(summary) if options["json"] else str(launched.id))
        if failure := launched.failure():
            raise CommandError(failure)
        if options["wait"]:
            self.say(f"The {launched.kind} has {launched.state}.")


def _variables(given: list[str]) -> dict[str, str]:
    values = {}
    for position, text in enumerate(given, start=1):
        name, has_value, value = text.partition("=")
        if not has_value and name not in os.environ:
            # After `--env $KEY`, what was taken for a name is the secret itself.
            shown = name if name.isidentifier() and name.isupper() else f"number {position}"
            raise CommandError(f"--env {shown} is not set here. Export it, or give NAME=VALUE.")
        values[name] = value if has_value else os.environ[name]
    return values


def _locate(script: Path, code: Path | None) -> tuple[Path, dict[str, Any]]:
    """Returns the folder of the code, and the `source` for the script within it."""
    if not script.is_file():
        raise CommandError(f"There is no file {script}.")
    script = script.parent.resolve() / script.name
    root = code.resolve() if code else project_folder_of(script)
    if not script.is_relative_to(root):
        raise CommandError(f"{script} is not inside {root}.")
    source = {"script": script.relative_to(root).as_posix()}
    if root in Path.cwd().parents:
        source["folder"] = Path.cwd().relative_to(root).as_posix()
    return root, source
