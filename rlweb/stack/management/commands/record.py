import json
from typing import Any

from django.core.management.base import CommandError, CommandParser

from rlweb.stack import command
from rlweb.stack.server import connect
from rlweb.web.templatetags.figures import figure
from trainer.client import waiting
from trainer.client.launched import failure_of

_OPTIONS = ("name", "episodes", "seed", "explore", "module", "opponent")


class Command(command.Command):
    help = "Play a checkpoint on a running server, and keep its steps as a data set."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("checkpoint", type=command.whole_number(1, 2**63 - 1), help="its id")
        parser.add_argument("name", help="what a spec gives as offline_data.input_")
        parser.add_argument("--episodes", metavar="N", help="100 by default")
        parser.add_argument("--seed", metavar="N", help="of the first episode, 0 by default")
        parser.add_argument("--explore", action="store_true", help="draw actions as in training")
        parser.add_argument("--module", help="whose steps to keep, if there are several")
        parser.add_argument("--opponent", help="in self-play, the one module to play against")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, checkpoint: int, **options: Any) -> None:
        given = {name: options[name] for name in _OPTIONS if options[name] is not None}
        with connect() as server:
            job = server.call("POST", f"checkpoints/{checkpoint}/dataset-jobs", given)
            self.say(f"Recording. It can be stopped at {server.url}/checkpoints/{checkpoint}")
            job = waiting.ended(server, f"dataset-jobs/{job['id']}")
        if not (dataset := job["dataset"]):
            raise CommandError(failure_of("recording", job))
        told = dataset["recording"]
        mean = figure(told["return_mean"])
        self.say(f"{dataset['rows']:,} steps, with a mean return of {mean}. {told['note']}".strip())
        self.stdout.write(json.dumps(dataset) if options["json"] else dataset["name"])
