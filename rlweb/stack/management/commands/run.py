import json
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from django.core.management.base import CommandError, CommandParser

from rlweb.packages.folders import project_folder_of
from rlweb.runs.models import LIVE, State
from rlweb.scripts.typed import read_override
from rlweb.stack import command
from rlweb.stack.management.commands.train import follow
from rlweb.stack.server import Server, connect
from trainer.spec.blocks.code import PACKAGE, REQUIREMENTS
from trainer.spec.blocks.fast_path import FAST_PATH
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
        code = command.read_code(str(root), spec)
        assert code
        with connect() as server:
            spec = changed(spec, {PACKAGE: self.upload_code(server, *code, options["project"])})
            query = urlencode({"project": options["project"]})
            kind = "run" if options["config_only"] else "script"
            launched = server.call("POST", f"{kind}s?{query}", json.dumps(spec))
            self.say(f"Launched {launched['name']}: {server.url}/{kind}s/{launched['id']}")
            if options["config_only"]:
                self.warn(launched["warnings"])
                if not spec.get("stop"):
                    self.say("It trains until it is stopped. To end it, --set stop.iterations=N.")
                launched = follow(server, launched) if options["wait"] else launched
                launched["runs"] = [launched["id"]]
            elif options["wait"]:
                launched = self._follow(server, launched)
        summary = {name: launched[name] for name in ("id", "state", "runs")}
        self.stdout.write(json.dumps(summary) if options["json"] else str(launched["id"]))
        if launched["state"] == State.FAILED:
            raise CommandError(command.failure_of(kind, launched))
        if options["wait"]:
            self.say(f"The {kind} has {launched['state']}.")

    def _follow(self, server: Server, script: dict[str, Any]) -> dict[str, Any]:
        named = 0
        try:
            while script["state"] in LIVE:
                time.sleep(0.5)
                script = server.call("GET", f"scripts/{script['id']}")
                for run in script["runs"][named:]:
                    self.say(f"Run {run}: {server.url}/runs/{run}")
                named = len(script["runs"])
        except KeyboardInterrupt:
            self.say("No longer watching. The script goes on; its page can stop it.")
            raise
        return script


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
