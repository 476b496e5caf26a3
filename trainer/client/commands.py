"""`rlweb list`, `logs`, `stop` and `resume`, for both distributions. They never load Django."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from typing import Any

from trainer.client.client import Client
from trainer.client.errors import Failed, Refused
from trainer.client.launched import Launched
from trainer.client.runs import Run, score_of
from trainer.client.text import one_line, printable

USUAL_LIMIT = 50


def add_list(parser: ArgumentParser) -> None:
    parser.add_argument(
        "search", nargs="*", help="as on the list of runs, such as 'cartpole lr < 0.01'"
    )
    parser.add_argument("--project", metavar="NAME", help="by default all of yours")
    parser.add_argument("--archived", action="store_true", help="only the archived runs")
    how_many = parser.add_mutually_exclusive_group()
    how_many.add_argument(
        "--limit", type=_positive, default=USUAL_LIMIT, metavar="N", help="default %(default)s"
    )
    how_many.add_argument("--all", action="store_true", help="with no limit")


def list_runs(options: Namespace) -> int:
    limit = None if options.all else options.limit
    client = Client(project=options.project)
    search = " ".join(options.search)
    found = client.runs(search, archived=options.archived, limit=limit and limit + 1)
    runs = found[:limit]
    if options.json:
        print(json.dumps([run.data for run in runs]))
    elif runs:
        print(_table(runs))
    else:
        _say("No run matches." if search or options.archived else "There are no runs yet.")
    if len(found) > len(runs):
        _say(f"These are the newest {limit:,}. --all lists the rest too.")
    return 0


def _table(runs: Iterable[Run]) -> str:
    rows = [("ID", "STATE", "ALGORITHM", "ENV", "ENV STEPS", "SCORE", "NAME")]
    for run in runs:
        steps, score = f"{run.env_steps:,}", score_of(run) or "-"
        rows.append((str(run.id), run.state, run.algorithm, run.env, steps, score, run.name))
    cells = [[one_line(cell) or "-" for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(map("{:{}{}}".format, row, "<<<<><<", widths)).rstrip() for row in cells
    )


def add_logs(parser: ArgumentParser) -> None:
    parser.add_argument("id", type=_positive, help="a run's")
    parser.add_argument("--script", action="store_true", help="the id is a script's")
    parser.add_argument("--follow", "-f", action="store_true", help="go on until it has ended")
    parser.add_argument("--tail", type=_positive, metavar="N", help="begin N lines from the end")


def logs(options: Namespace) -> int:
    client = Client()
    subject = client.script(options.id) if options.script else client.run(options.id)
    for index, text in enumerate(subject.follow_log() if options.follow else [subject.log()]):
        if index == 0 and options.tail:
            text = "".join(text.splitlines(keepends=True)[-options.tail :])
        if text:
            shown = json.dumps({"text": text}) + "\n" if options.json else printable(text)
            print(shown, end="", flush=True)
    if options.follow and (failure := subject.failure()):
        raise Failed(failure)
    return 0


def add_stop(parser: ArgumentParser) -> None:
    parser.add_argument("ids", type=_positive, nargs="+", metavar="id", help="a run's")
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--sweep", action="store_true", help="the ids are sweeps'")
    kinds.add_argument("--script", action="store_true", help="the ids are scripts'")
    parser.add_argument("--force", action="store_true", help="at once, with no checkpoint")
    parser.add_argument("--wait", action="store_true", help="until it has ended")


def stop(options: Namespace) -> int:
    if options.sweep and options.force:
        sys.exit("--force is for runs and scripts. Stop the sweep, and then force its runs.")
    client = Client()
    stopped: list[Launched] = []
    failures = []
    for pk in dict.fromkeys(options.ids):
        try:
            if options.sweep:
                stopped.append(client.sweep(pk).stop())
            else:
                subject = client.script(pk) if options.script else client.run(pk)
                stopped.append(subject.stop(force=options.force))
        except Refused as error:
            failures.append({"id": pk, "error": str(error)})
            _say(f"{pk} is not stopped. {error}")
    for one in stopped:
        if options.wait:
            wait_for(one)
        if not options.json:
            print(_state_of(one))
    if options.json:
        states = [{"id": one.id, "state": one.state} for one in stopped]
        print(json.dumps({"stopped": states, "failures": failures}))
    return 1 if failures else 0


def add_resume(parser: ArgumentParser) -> None:
    parser.add_argument("id", type=_positive, help="a run's")
    until = parser.add_mutually_exclusive_group()
    until.add_argument(
        "--stop",
        action="append",
        type=_stop_condition,
        metavar="NAME=VALUE",
        help="in place of all its stop conditions, as in env_steps=500000",
    )
    until.add_argument("--until-stopped", action="store_true", help="with no stop condition")
    parser.add_argument("--checkpoint", type=_positive, metavar="ID", help="by default the latest")
    parser.add_argument("--wait", action="store_true", help="show progress until the run ends")


def resume(options: Namespace) -> int:
    conditions: dict[str, Any] | None = {} if options.until_stopped else None
    if options.stop:
        from trainer.client.specs import changed

        conditions = changed({"stop": {}}, dict(options.stop))["stop"]
    run = Client().run(options.id).resume(conditions, checkpoint=options.checkpoint)
    if options.wait:
        wait_for(run)
    print(json.dumps({"id": run.id, "state": run.state}) if options.json else _state_of(run))
    if failure := run.failure():
        raise Failed(failure)
    return 0


def _stop_condition(text: str) -> tuple[str, Any]:
    from trainer.spec import yaml_io

    name, _, value = text.partition("=")
    if not (name.strip() and value.strip()):
        raise ArgumentTypeError(f"Expected NAME=VALUE, such as env_steps=500000, and not {text!r}.")
    try:
        return f"stop.{name.strip().removeprefix('stop.')}", yaml_io.read_field(value)
    except yaml_io.Unreadable as error:
        raise ArgumentTypeError(f"{text!r}: {error}") from None


def wait_for(subject: Launched) -> None:
    """Shows its progress until it has ended, however that is."""
    try:
        subject.wait(check=False)
    except KeyboardInterrupt:
        flag = "" if subject.kind == Run.kind else f" --{subject.kind}"
        _say(f"No longer watching. The {subject.kind} goes on: `rlweb stop{flag} {subject.id}`.")
        raise


def _state_of(subject: Launched) -> str:
    verb = "is" if subject.is_live else "has"
    return one_line(
        f"{subject.kind.capitalize()} {subject.id}, {subject.name}, {verb} {subject.state}."
    )


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text[:20]) < 2**53):
        raise ArgumentTypeError(f"Expected a whole number above 0, and not {text!r}.")
    return int(text)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None], Callable[[Namespace], int]]] = {
    "list": ("List the runs that a search finds, newest first.", add_list, list_runs),
    "logs": ("Print a run's log.", add_logs, logs),
    "stop": ("Stop runs after their current iteration, each with a checkpoint.", add_stop, stop),
    "resume": ("Train on a run that has ended, from a checkpoint.", add_resume, resume),
}
"""Each command's help, what adds its arguments, and what runs it and returns the exit code."""
