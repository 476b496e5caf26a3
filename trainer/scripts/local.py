"""Runs a script on this machine, on its own Ray, with the hooks that write its runs to a folder."""

import hashlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from trainer import renaming
from trainer.report.events import Ended
from trainer.report.run_folders import run_folders_in
from trainer.report.syncing import LiveSync
from trainer.scripts.context import ScriptContext

_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_INTERRUPTED = (-signal.SIGINT, -signal.SIGTERM, signal.SIGTERM, 130, 143)
"""The exit codes after Ctrl-C or SIGTERM. Ray's driver exits with the signal's own number."""
_VANISHED = Ended(state="stopped", reason="Its process was gone before the Algorithm was stopped.")


def run_live(script: Path, args: list[str], about: dict[str, str], url: str, token: str) -> int:
    """Returns the script's exit code. This process sends the runs, so training never waits."""
    sync = LiveSync(url, token)
    try:
        return _run(script, args, about, sync.folder)
    finally:
        sync.finish()


def run_offline(script: Path, args: list[str], about: dict[str, str], parent: Path) -> int:
    """Returns the script's exit code. Many scripts may share the folder."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=re.sub(r"\W", "_", script.stem) + "-", dir=parent))
    shutil.copymode(parent, folder)  # Whoever may read the parent may send it.
    print(f"rlweb: to send the runs, use: rlweb sync {shlex.quote(str(parent))}", file=sys.stderr)
    return _run(script, args, about, folder.resolve())


def ending_of(exit_code: int) -> Ended:
    if exit_code == 0:
        return Ended(state="finished", reason="The script has ended.")
    if exit_code in _INTERRUPTED:
        return Ended(state="stopped", reason="The script was interrupted.")
    if exit_code < 0:
        reason = f"The script was killed by {signal.Signals(-exit_code).name}."
        return Ended(state="failed", reason=reason)
    return Ended(state="failed", reason=f"The script exited with code {exit_code}.")


def _run(script: Path, args: list[str], about: dict[str, str], folder: Path) -> int:
    code = _renamed_package(folder.parent)
    paths = [code / renaming.OTHER_NAME / "scripts/startup", code, os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        **ScriptContext(url="", token="", spec=about, folder=str(folder)).as_variable(),
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
    }
    exit_code = _wait_for(subprocess.Popen([sys.executable, script, *args], env=environment))
    runs = run_folders_in(folder)
    for run in runs:
        run.end(ending_of(exit_code) if exit_code or run.exit_mark.exists() else _VANISHED)
    if not runs:
        print("rlweb: the script built no Algorithm, so there is no run.", file=sys.stderr)
    return exit_code if exit_code >= 0 else 128 - exit_code


def _wait_for(script: subprocess.Popen[bytes]) -> int:
    """Returns the script's exit code. Until then, signals are the script's to handle."""

    def pass_on(number: int, _: object) -> None:
        # A terminal has sent Ctrl-C to the script too, and Tune would abort at a second one.
        if number != signal.SIGINT or not any(map(os.isatty, (0, 1, 2))):
            script.send_signal(number)

    handlers = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    try:
        return script.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _renamed_package(parent: Path) -> Path:
    """Returns a folder with this package under its other name, which leaves the script its own.

    It lies beside the runs, where each node that can write those can import it.
    """
    files = renaming.renamed_files()
    code = parent / f".rlweb-code-{hashlib.sha256(repr(files).encode()).hexdigest()[:12]}"
    if not code.exists():
        with tempfile.TemporaryDirectory(prefix=".", dir=parent) as drafts:
            draft = Path(drafts, "code")
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
            try:
                draft.rename(code)
            except OSError:
                if not code.exists():  # Otherwise another script of a job array came first.
                    raise
    return code
