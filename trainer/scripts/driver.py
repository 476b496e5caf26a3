"""Drives a script's job: starts `python SCRIPT ARGS`, sends on its output, and says how it ended.

The script's own processes report its runs. This process never imports RLlib, nor joins Ray.
"""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from pathlib import Path
from typing import IO

from trainer.job.driver import failures
from trainer.report.calls import Assignment
from trainer.report.events import Ended, ScriptStarted
from trainer.report.shipper import Shipper
from trainer.scripts.context import REFUSED, ScriptContext
from trainer.spec.blocks.source import Source

_EXIT_PATIENCE_S = 30
"""How long an interrupted script has to exit before it is killed."""
_OUTPUT_PATIENCE_S = 2
"""A process that the script left behind may keep its output open for ever."""
_LINES_KEPT = 300


def run(assignment: Assignment, shipper: Shipper) -> Ended:
    source = Source(**assignment.spec["source"])
    names = list(assignment.variables)
    context = ScriptContext(shipper.url, shipper.token, assignment.spec, variables=names)
    shipper.send(ScriptStarted())
    folder = Path(source.folder).resolve()
    script = subprocess.Popen(
        [sys.executable, os.path.relpath(source.script, folder), *source.args],
        cwd=folder,
        env=_environment(context) | assignment.variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        # Ray starts jobs with SIGINT ignored, and Python would then not raise KeyboardInterrupt.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    last_lines: deque[str] = deque(maxlen=_LINES_KEPT)
    reader = threading.Thread(
        target=_print_output, args=(script.stdout, context.token, last_lines), daemon=True
    )
    reader.start()
    while script.poll() is None and not shipper.stop_requested.wait(0.2):
        pass
    was_stopped = script.poll() is None
    if was_stopped:
        _interrupt(script)
    reader.join(_OUTPUT_PATIENCE_S)
    if was_stopped:
        return Ended(state="stopped")
    return _ending(script.returncode, "".join(last_lines))


def _environment(context: ScriptContext) -> dict[str, str]:
    paths = [str(Path(__file__).with_name("startup")), *os.environ.get("PYTHONPATH", "").split(":")]
    return {
        **os.environ,
        **context.as_variable(),
        "PYTHONPATH": ":".join(str(Path(path).resolve()) for path in paths if path),
        "PYTHONUNBUFFERED": "1",
        # A script that never calls ray.init joins the cluster too, by the job's RAY_ADDRESS.
        "RAY_ENABLE_AUTO_CONNECT": "1",
        # The script's own runtime_env may then set what the job's has set.
        "RAY_OVERRIDE_JOB_RUNTIME_ENV": "1",
    }


def _print_output(output: IO[str], token: str, last_lines: deque[str]) -> None:
    for line in output:
        shown = line.replace(token, "[hidden]")  # A script may print its environment.
        last_lines.append(shown)
        print(shown, end="")


def _interrupt(script: subprocess.Popen[str]) -> None:
    script.send_signal(signal.SIGINT)
    try:
        script.wait(_EXIT_PATIENCE_S)
    except subprocess.TimeoutExpired:
        script.kill()
        script.wait()


def _ending(exit_code: int, output: str) -> Ended:
    if exit_code == 0:
        return Ended(state="finished", reason="The script has ended.")
    # Python's exit code after an interrupt depends on what ran at exit, so the traceback decides.
    if "KeyboardInterrupt" in output.splitlines():
        return Ended(
            state="stopped", reason="The script was interrupted, as one of its runs was ended."
        )
    if exit_code < 0:
        reason = f"The script was killed by {signal.Signals(-exit_code).name}."
        return Ended(state="failed", reason=reason)
    if REFUSED in output:
        refusal = output.rpartition(REFUSED)[2].partition("\n")[0]
        return Ended(state="failed", reason=refusal[:2000])
    if (start := output.find("Traceback (most recent call last):")) >= 0:
        return failures.explain_text(output[start:])
    last_line = output.strip().rpartition("\n")[2][:500]
    return Ended(state="failed", reason=f"The script exited with code {exit_code}. {last_line}")
