"""The `rlweb` command of the light distribution. The full one has the same commands.

What only `report` and `sync` need is imported by them, so that the others start quickly.
"""

import argparse
import io
import json
import os
import sys
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainer.client.commands import COMMANDS
from trainer.client.errors import Error
from trainer.client.finding import find_server
from trainer.report.link import Refused

if TYPE_CHECKING:
    from trainer.report.syncing import RunSender

OLDEST_RAY = (2, 43)
"""Before it, RLlib has no vector of multi-agent environments, or no `RLlibCallback`."""
REPORT_HELP = "Run a script here, on its own Ray, and report each Algorithm that it builds."
SYNC_HELP = "Send the runs that were written to a folder. Sending again adds only what is new."


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SCRIPT [options] [-- ARGS]"
    parser.add_argument("script", type=Path)
    parser.add_argument(
        "--offline",
        type=Path,
        default=os.environ.get("RLWEB_OFFLINE") or None,
        metavar="FOLDER",
        help="write the runs to this folder, for `rlweb sync`, and use no network",
    )
    parser.add_argument("--name", help="of the runs; by default the script's")
    parser.add_argument("--project", default="", metavar="NAME", help="if not the default one")


def add_sync_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a run's folder, or any above it")
    parser.add_argument(
        "--project", default="", metavar="NAME", help="for new runs, if not the script's choice"
    )
    parser.add_argument("--json", action="store_true")


def split_at_dashes(argv: list[str]) -> tuple[list[str], list[str]]:
    """Returns the command's own arguments, and those after `--`, which are the script's."""
    split = argv.index("--") if "--" in argv else len(argv)
    return argv[:split], argv[split + 1 :]


def report(options: dict[str, Any], script_args: list[str], server: tuple[str, str] | None) -> int:
    """Returns the script's exit code. `server` is the URL and the token, unless it is offline."""
    from trainer.scripts import local

    script = options["script"]
    if not script.is_file():
        sys.exit(f"There is no file {script}.")
    _check_ray()
    about = {"name": options["name"] or script.stem, "project": options["project"]}
    try:
        if server:
            return local.run_live(script, script_args, about, *server)
        return local.run_offline(script, script_args, about, options["offline"])
    except OSError as error:
        sys.exit(f"Cannot write {error.filename}: {error.strerror}.")


def _check_ray() -> None:
    """Exits if the hooks would break the script."""
    import importlib.metadata

    try:
        found = importlib.metadata.version("ray")
    except importlib.metadata.PackageNotFoundError:
        sys.exit(f"{sys.executable} has no Ray. Install rlweb in the script's own environment.")
    if tuple(map(int, found.split(".")[:2])) < OLDEST_RAY:
        sys.exit(
            f"This needs Ray {OLDEST_RAY[0]}.{OLDEST_RAY[1]} or later, and Ray is {found}. "
            "Run the script by itself, and bring in its trial folders with `rlweb import`."
        )


def sync(options: dict[str, Any], url: str, token: str) -> int:
    """Returns the exit code, which is 1 unless all was sent."""
    from trainer.report.syncing import Sync

    folder = options["folder"]
    if not folder.is_dir():
        sys.exit(f"There is no folder {folder}.")
    syncing = Sync(folder, url, token, options["project"])
    is_sent = syncing.send()
    senders = list(syncing.senders.values())
    if not senders:
        sys.exit(f"{folder} holds no run. For Tune's trial folders, use `rlweb import`.")
    failures = []
    for sender in senders:
        if not sender.is_sent:
            failures.append({"folder": str(sender.folder.path), "error": _why_not_sent(sender)})
            print(f"{sender.folder.path} is not all sent. {_why_not_sent(sender)}", file=sys.stderr)
        elif not options["json"]:
            news = f"{sender.added:,} new events" if sender.added else "nothing new"
            print(f"Run {sender.run}, {sender.folder.path}: {news}")
    if options["json"]:
        runs = list(dict.fromkeys(sender.run for sender in senders if sender.run))
        print(json.dumps({"runs": runs, "failures": failures}))
    return 0 if is_sent else 1


def _why_not_sent(sender: "RunSender") -> str:
    if isinstance(sender.problem, Refused):
        if sender.run and sender.problem.status == HTTPStatus.UNAUTHORIZED:
            return f"{sender.problem.reason} Another sync may have taken the run over."
        return sender.problem.reason
    return str(sender.problem or "rlweb stopped answering.")


def _server(advice: str = "") -> tuple[str, str]:
    try:
        server = find_server()
    except Error as error:
        sys.exit(f"{error} {advice}".strip())
    return server.url, server.token


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rlweb", description="rlweb's light distribution.")
    commands = parser.add_subparsers(dest="command", required=True)
    add_report_arguments(commands.add_parser("report", help=REPORT_HELP, description=REPORT_HELP))
    add_sync_arguments(commands.add_parser("sync", help=SYNC_HELP, description=SYNC_HELP))
    for name, (summary, add_arguments, _) in COMMANDS.items():
        add_arguments(command := commands.add_parser(name, help=summary, description=summary))
        command.add_argument("--json", action="store_true")
    return parser


def main() -> None:
    argv = sys.argv[1:]
    own_args, script_args = split_at_dashes(argv) if argv[:1] == ["report"] else (argv, [])
    options = build_parser().parse_args(own_args)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not suit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        exit_code = _run(options, script_args)
        sys.stdout.flush()
        sys.exit(exit_code)
    except Error as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        drop_output()


def _run(options: argparse.Namespace, script_args: list[str]) -> int:
    if options.command == "sync":
        return sync(vars(options), *_server())
    if options.command == "report":
        advice = "With no network, use `rlweb report --offline FOLDER`."
        return report(vars(options), script_args, None if options.offline else _server(advice))
    return COMMANDS[options.command][2](options)


def drop_output() -> None:
    """The reader, such as `head`, has had enough. Python would complain again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
