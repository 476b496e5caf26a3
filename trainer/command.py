"""The `rlweb` command of the light distribution. The full one has the same two commands."""

import argparse
import importlib.metadata
import json
import os
import sys
from http import HTTPStatus
from pathlib import Path
from typing import Any

from trainer.report.link import Refused
from trainer.report.syncing import RunSender, Sync
from trainer.scripts import local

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


def _why_not_sent(sender: RunSender) -> str:
    if isinstance(sender.problem, Refused):
        if sender.run and sender.problem.status == HTTPStatus.UNAUTHORIZED:
            return f"{sender.problem.reason} Another sync may have taken the run over."
        return sender.problem.reason
    return str(sender.problem or "rlweb stopped answering.")


def _server() -> tuple[str, str]:
    url, token = (os.environ.get(name, "").strip() for name in ("RLWEB_URL", "RLWEB_TOKEN"))
    if not (url and token):
        sys.exit(
            "Set RLWEB_URL and RLWEB_TOKEN. `rlweb token` on the server prints one. "
            "With no network, use `rlweb report --offline FOLDER`."
        )
    if not url.lower().startswith(("http://", "https://")):
        sys.exit(f"RLWEB_URL must begin with http:// or https://, and is {url}.")
    return url, token


def main() -> None:
    parser = argparse.ArgumentParser(prog="rlweb", description="rlweb's light distribution.")
    commands = parser.add_subparsers(dest="command", required=True)
    add_report_arguments(commands.add_parser("report", help=REPORT_HELP, description=REPORT_HELP))
    add_sync_arguments(commands.add_parser("sync", help=SYNC_HELP, description=SYNC_HELP))
    own_args, script_args = split_at_dashes(sys.argv[1:])
    options = vars(parser.parse_args(own_args))
    try:
        if options["command"] == "sync":
            sys.exit(sync(options, *_server()))
        sys.exit(report(options, script_args, None if options["offline"] else _server()))
    except KeyboardInterrupt:
        sys.exit(130)
