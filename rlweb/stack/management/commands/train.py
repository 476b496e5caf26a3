import json
import time
from typing import Any
from urllib.parse import urlencode

from django.core.management.base import CommandError, CommandParser
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from rlweb.runs.models import LIVE, Run, State
from rlweb.runs.selectors.runs import progress_of
from rlweb.stack import command
from rlweb.stack.server import Server, connect
from rlweb.web.templatetags.figures import brief, figure, percent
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
        run = server.call("POST", f"runs?{_query(options)}", json.dumps(spec))
        self.warn(run["warnings"])
        self.say(f"Launched {run['name']}: {server.url}/runs/{run['id']}")
        if options["wait"]:
            run = follow(server, run)
        launched = {"id": run["id"], "state": run["state"]}
        self.stdout.write(json.dumps(launched) if options["json"] else str(run["id"]))
        if run["state"] == State.FAILED:
            raise CommandError(command.failure_of("run", run))
        if options["wait"]:
            self.say(f"The run has {run['state']}. {run['reason']}")

    def _sweep(self, server: Server, spec: Any, options: dict[str, Any]) -> None:
        sweep = server.call("POST", f"sweeps?{_query(options)}", json.dumps(spec))
        self.warn(sweep["warnings"])
        self.say(f"Launched the sweep {sweep['name']}: {server.url}/sweeps/{sweep['id']}")
        states: list[str] = []
        while options["wait"] and (sweep["state"] in LIVE or len(states) < len(sweep["runs"])):
            for pk in sweep["runs"][len(states) :]:
                states.append(follow(server, server.call("GET", f"runs/{pk}"))["state"])
            time.sleep(0.5)
            sweep = server.call("GET", f"sweeps/{sweep['id']}")
        for ranking in sweep.get("rankings", ()):  # Only a sweep that was waited for has them.
            self.say(f"{ranking['sentence']} {ranking['ranked_by']}")
        launched = {"id": sweep["id"], "runs": sweep["runs"]}
        self.stdout.write(json.dumps(launched) if options["json"] else str(sweep["id"]))
        if options["wait"] and set(states) <= {State.FAILED}:
            raise CommandError("Every run of the sweep has failed. Its page says why.")

    def _check(self, server: Server, spec: Any, options: dict[str, Any]) -> None:
        check = server.call("POST", f"checks?{_query(options)}", json.dumps(spec))
        has_source = bool(spec.get("source"))
        self.say(
            "Reading the source." if has_source else "Checking the environment and the modules."
        )
        while check["state"] in LIVE:
            time.sleep(0.25)
            check = server.call("GET", f"checks/{check['id']}")
        self.warn({"check": check["warnings"]})
        self.stdout.write(json.dumps(check) if options["json"] else "\n".join(_findings(check)))
        if check["state"] != State.FINISHED:
            raise CommandError(command.failure_of("check", check))
        self.say("The source has been read." if has_source else "The check has passed.")

    def _test_setup(self, server: Server, spec: Any, options: dict[str, Any]) -> None:
        test = server.call("POST", f"setup-tests?{_query(options)}", json.dumps(spec))
        self.say("Training on the probe environments.")
        while test["state"] in LIVE:
            time.sleep(0.25)
            test = server.call("GET", f"setup-tests/{test['id']}")
        self.warn({"setup test": test["notes"]})
        lines = ["{probe}, {module}: {outcome}. {text}".format(**one) for one in test["probes"]]
        self.stdout.write(json.dumps(test) if options["json"] else "\n".join(lines))
        if test["state"] != State.FINISHED:
            raise CommandError(command.failure_of("setup test", test))
        if test["broken"]:
            raise CommandError(f"{test['summary']} {test['broken'][0]['hint']}")
        self.say(test["summary"])


def follow(server: Server, run: dict[str, Any]) -> dict[str, Any]:
    """Shows a run's progress until it ends, and returns the run as it then is."""
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=None)
        try:
            while run["state"] in LIVE:
                time.sleep(0.5)
                run = server.call("GET", f"runs/{run['id']}")
                progress_fields = ("spec", "iteration", "env_steps", "wall_time")
                progress = progress_of(Run(**{name: run[name] for name in progress_fields}))
                so_far = f"{run['env_steps']:,} env steps, {_score_of(run)}"
                is_waiting = run["state"] in (State.QUEUED, State.STARTING)
                text = f"{run['state']}: {run['reason'] if is_waiting else so_far}"
                bar.update(task, description=text)
                if progress:
                    finished = run["state"] == State.FINISHED
                    bar.update(task, total=100, completed=100 if finished else progress.percent)
        except KeyboardInterrupt:
            bar.console.print("No longer watching. The run goes on; its page can stop it.")
            raise
    return run


def _score_of(run: dict[str, Any]) -> str:
    if not run["zero_sum"]:
        return f"return {figure(run['return_mean'])}"
    return "no win rate" if run["win_rate"] is None else f"win rate {percent(run['win_rate'])}"


def _query(options: dict[str, Any]) -> str:
    return urlencode({name: options[name] for name in ("anyway", "project") if options[name]})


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
