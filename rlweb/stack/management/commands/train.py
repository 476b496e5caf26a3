import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import requests
from django.conf import settings
from django.core.management.base import CommandError, CommandParser
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from rlweb.accounts.models import Token
from rlweb.accounts.services import first_administrator, issue_token
from rlweb.runs.models import LIVE, Run, State
from rlweb.runs.selectors import progress_of
from rlweb.stack import command
from rlweb.web.templatetags.figures import figure
from trainer.spec.problems import SpecError


class Server:
    def __init__(self, url: str, token: str, *, local: bool) -> None:
        self.url = url.rstrip("/")
        self._session = requests.Session()
        self._session.trust_env = not local
        self._session.headers["Authorization"] = f"Bearer {token}"

    def call(self, method: str, route: str, body: Any = None) -> Any:
        try:
            response = self._session.request(
                method, f"{self.url}/api/v1/{route}", data=body, timeout=120
            )
            reply = response.json()
        except requests.RequestException as error:
            raise CommandError(
                f"No rlweb answers at {self.url} ({type(error).__name__})."
            ) from None
        if response.status_code == HTTPStatus.BAD_REQUEST:
            raise SpecError(reply["errors"])
        if not response.ok:
            raise CommandError(f"{self.url} answered {response.status_code}: {reply.get('detail')}")
        return reply


@contextmanager
def _server() -> Iterator[Server]:
    if url := os.environ.get("RLWEB_URL"):
        if not os.environ.get("RLWEB_TOKEN"):
            raise CommandError(
                "RLWEB_URL is set, so set RLWEB_TOKEN too. `rlweb token` there prints one."
            )
        yield Server(url, os.environ["RLWEB_TOKEN"].strip(), local=False)
        return
    if not settings.WIRING.url:
        raise CommandError(
            f"rlweb is not running on {settings.DATA_DIR}. Start it with `rlweb up`."
        )
    token = Token(user=first_administrator(), name="rlweb train, while it runs")
    secret = issue_token(token)
    try:
        yield Server(settings.WIRING.url, secret, local=True)
    finally:
        token.delete()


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
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        spec = command.read_file(options["spec"])
        with _server() as server:
            run = server.call("POST", "runs" + "?anyway=true" * options["anyway"], json.dumps(spec))
            self.warn(run["warnings"])
            self.say(f"Launched {run['name']}: {server.url}/runs/{run['id']}")
            if options["wait"]:
                run = self._follow(server, run)
        brief = {"id": run["id"], "state": run["state"]}
        self.stdout.write(json.dumps(brief) if options["json"] else str(run["id"]))
        if run["state"] == State.FAILED:
            raise CommandError(f"The run has failed. {run['reason']}")
        if options["wait"]:
            self.say(f"The run has {run['state']}. {run['reason']}")

    def _follow(self, server: Server, run: dict[str, Any]) -> dict[str, Any]:
        columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task("", total=None)
            try:
                while run["state"] in LIVE:
                    time.sleep(0.5)
                    run = server.call("GET", f"runs/{run['id']}")
                    done = ("spec", "iteration", "env_steps", "wall_time")
                    progress = progress_of(Run(**{name: run[name] for name in done}))
                    so_far = f"{run['env_steps']:,} env steps, return {figure(run['return_mean'])}"
                    text = (
                        f"{run['state']}: {run['reason'] if run['state'] == 'queued' else so_far}"
                    )
                    bar.update(task, description=text)
                    if progress:
                        finished = run["state"] == State.FINISHED
                        bar.update(task, total=100, completed=100 if finished else progress.percent)
            except KeyboardInterrupt:
                self.say("No longer watching. The run goes on; its page can stop it.")
                raise
        return run
