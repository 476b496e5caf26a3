import json
from typing import Any

from django.core.management.base import CommandError, CommandParser

from rlweb.runs.models import State
from rlweb.stack import command
from rlweb.stack.server import connect
from rlweb.web.templatetags.figures import brief, figure
from trainer.client import Run, Sweep, waiting
from trainer.client.commands import wait_for
from trainer.client.launched import failure_of
from trainer.client.server import Server
from trainer.client.text import printable
from trainer.envs.agents import Agent
from trainer.spec import sweeping
from trainer.spec.blocks.code import PACKAGE
from trainer.spec.paths import changed


class Command(command.Command):
    help = "Launch a spec on this data folder's server, or on the one at RLWEB_URL."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("spec", help="a YAML or JSON file, or - for standard input")
        parser.add_argument("--wait", action="store_true", help="show progress until the run ends")
        parser.add_argument(
            "--anyway",
            action="store_true",
            help="on an autoscaling cluster, even if it does not fit",
        )
        parser.add_argument("--code", metavar="FOLDER", help="take a snapshot of it for the run")
        parser.add_argument(
            "--check",
            action="store_true",
            help="only try the environment and the modules, or read the source",
        )
        parser.add_argument(
            "--test-setup",
            action="store_true",
            help="only train the network, Learner and connectors on the probe environments",
        )
        command.add_project(parser)
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["check"] and options["anyway"]:
            raise CommandError("--anyway has no effect with --check, which launches no run.")
        if options["test_setup"] and (options["check"] or options["anyway"]):
            raise CommandError("--test-setup goes with neither --check nor --anyway.")
        spec = command.read_file(options["spec"])
        code = command.read_code(options["code"], spec)
        with connect() as server:
            if code:
                spec = changed(spec, {PACKAGE: self.upload_code(server, *code, options["project"])})
            if options["check"]:
                self._check(server, spec, options)
            elif options["test_setup"]:
                self._test_setup(server, spec, options)
            elif sweeping.is_sweep(spec):
                self._sweep(server, spec, options)
            else:
                self._train(server, spec, options)

    def _train(self, server: Server, spec: Any, options: dict[str, Any]) -> None:
        run = Run(server, server.call("POST", "runs", spec, query=_query(options)))
        self.warn(run.data["warnings"])
        self.say(f"Launched {run.name}: {run.url}")
        if options["wait"]:
            wait_for(run)
        launched = {"id": run.id, "state": run.state}
        self.stdout.write(json.dumps(launched) if options["json"] else str(run.id))
        if failure := run.failure():
            raise CommandError(failure)
        if options["wait"]:
            self.say(f"The run has {run.state}. {run.reason}")

    def _sweep(self, server: Server, spec: Any, options: dict[str, Any]) -> None:
        sweep = Sweep(server, server.call("POST", "sweeps", spec, query=_query(options)))
        self.warn(sweep.data["warnings"])
        self.say(f"Launched the sweep {sweep.name}: {sweep.url}")
        if options["wait"]:
            wait_for(sweep)
            self.say(sweep.verdict().sentence)
        launched = {"id": sweep.id, "runs": sweep.data["runs"]}
        self.stdout.write(json.dumps(launched) if options["json"] else str(sweep.id))
        if options["wait"] and (failure := sweep.failure()):
            raise CommandError(failure)

    def _check(self, server: Server, spec: Any, options: dict[str, Any]) -> None:
        check = server.call("POST", "checks", spec, query=_query(options))
        has_source = bool(spec.get("source"))
        self.say(
            "Reading the source." if has_source else "Checking the environment and the modules."
        )
        check = waiting.ended(server, f"checks/{check['id']}")
        self.warn({"check": check["warnings"]})
        text = printable("\n".join(_findings(check)))
        self.stdout.write(json.dumps(check) if options["json"] else text)
        if check["state"] != State.FINISHED:
            raise CommandError(failure_of("check", check))
        self.say("The source has been read." if has_source else "The check has passed.")

    def _test_setup(self, server: Server, spec: Any, options: dict[str, Any]) -> None:
        test = server.call("POST", "setup-tests", spec, query=_query(options))
        self.say("Training on the probe environments.")
        test = waiting.ended(server, f"setup-tests/{test['id']}")
        self.warn({"setup test": test["notes"]})
        lines = ["{probe}, {module}: {outcome}. {text}".format(**one) for one in test["probes"]]
        self.stdout.write(json.dumps(test) if options["json"] else printable("\n".join(lines)))
        if test["state"] != State.FINISHED:
            raise CommandError(failure_of("setup test", test))
        if test["broken"]:
            raise CommandError(f"{test['summary']} {test['broken'][0]['hint']}")
        self.say(test["summary"])


def _query(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in ("anyway", "project") if options[name]}


def _findings(check: dict[str, Any]) -> list[str]:
    lines = [
        f"{agent.name} sees {brief(agent.observation_space)}, does {brief(agent.action_space)}"
        + (", with an action mask" if agent.has_mask else "")
        for agent in map(Agent.from_data, check["agents"])
    ]
    if played := check["played"]:
        counts = f"{played['steps']:,} random steps and {played['episodes']:,} episodes"
        lines.append(f"{counts}, at {figure(played['steps_per_second'])} steps per second")
    for module in check["modules"]:
        network = f"{module['network']}, acting with {module['parameters']:,} parameters"
        lines.append(f"Module {module['module']}: {network}")
    return lines
