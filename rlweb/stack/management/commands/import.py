import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from rich.console import Console
from rich.progress import track

from rlweb.accounts.access import project_named
from rlweb.accounts.services import first_administrator
from rlweb.imports import finding, services
from rlweb.stack import command, preparation
from trainer.algorithms import load_rllib


class Command(command.Command):
    help = "Import Tune's trial folders or TensorBoard's logs. A repeat adds only what is new."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", help="a trial, a tree such as ~/ray_results, or a zip")
        parser.add_argument(
            "--env", default="", metavar="ID", help="the environment, for logs that name none"
        )
        command.add_project(parser)
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        with ExitStack() as stack:
            path = Path(options["folder"]).resolve()
            try:
                if path.is_dir():
                    trials = finding.find(path)
                else:
                    trials = finding.find_in_zip(stack.enter_context(path.open("rb")), path.stem)
            except OSError as error:
                raise CommandError(f"Cannot read {options['folder']}: {error.strerror}.") from None
            preparation.migrate()
            user = first_administrator()
            project = project_named(user, options["project"])
            load_rllib()
            quiet = not sys.stderr.isatty()
            counted = track(trials, "Importing", console=Console(stderr=True), disable=quiet)
            outcomes = list(services.import_trials(user, counted, project, options["env"]))
        for outcome in outcomes:
            if outcome.error:
                self.say(f"{outcome.trial} was left out. {outcome.error}")
            elif not options["json"]:
                self.stdout.write(f"Run {outcome.run}, {outcome.trial}: {outcome.news}")
        if all(outcome.error for outcome in outcomes):
            raise CommandError("No trial could be imported.")
        if options["json"]:
            self.stdout.write(json.dumps(services.summary_of(outcomes)))
