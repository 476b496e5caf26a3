"""Finds the cause of a failure under the layers that Ray and RLlib wrap it in."""

import re
import traceback

from trainer.report.events import Ended

_ERROR_LINE = re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception|Exit|Interrupt)\b.*)$", re.MULTILINE)
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def explain(error: BaseException) -> Ended:
    text = _COLOURS.sub("", "".join(traceback.format_exception(error)))
    return _explained(text.encode(errors="replace").decode())


def explain_crashes(log: str) -> Ended:
    """A runner's error reaches the driver only as lines of the log."""
    text = re.sub(r"(?m)^\(.*? pid=.*?\) | \[repeated \d+x .*$", "", log)
    cause = _explained(text).reason if _ERROR_LINE.search(text) else "The log has no error."
    reason = f"The env runners keep crashing, and nothing is sampled. {cause}"
    return Ended(state="failed", reason=reason, traceback=text)


def _explained(text: str) -> Ended:
    # Causes are printed before what they led to, and remote ones only ever arrive as text.
    causes = [line for line in _ERROR_LINE.findall(text) if ": " in line and "ray::" not in line]
    causes.sort(key=lambda line: line.startswith(("Ray", "Actor")))
    reason = causes[0] if causes else text.strip().splitlines()[-1]
    return Ended(state="failed", reason=reason[:1000], traceback=text[-50_000:])
