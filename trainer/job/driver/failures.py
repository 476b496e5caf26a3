"""Finds the cause of a failure under the layers that Ray and RLlib wrap it in."""

import re
import traceback
from collections import defaultdict

from ray.exceptions import RayError, RayTaskError

from trainer.job.driver.tracebacks import own_tracebacks
from trainer.report.events import Ended
from trainer.spec.mapping import UNCOVERED
from trainer.spec.problems import SpecError
from trainer.user_code import FOLDER, CodeError

_ERROR_LINE = re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception|Exit|Interrupt)\b.*)$", re.MULTILINE)
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_RELAYED = re.compile(r"^\((.*? pid=.*?)\) (.*?)(?: \[repeated \d+x .*)?$", re.MULTILINE)
_UNCOVERED = re.compile(rf"LookupError: ({UNCOVERED}.*?)(?: \[repeated \d+x .*)?$", re.MULTILINE)
_OUTSIDE_SPACE = re.compile(r"\bSpaceError: (.*?)(?: \[repeated \d+x .*)?$", re.MULTILINE)
_CRASH = re.compile("Worker exception caught|Exception in thread")
"""What RLlib prints before it restarts a runner, and Python as a learner's thread dies."""


class OwnCrash(Exception):
    """Holds what another process printed as the user's code raised an error in it."""


def explain(error: BaseException) -> Ended:
    if isinstance(error, OwnCrash):
        return _explained(str(error))
    text = "".join(traceback.format_exception(error))
    if isinstance(error, RayTaskError) and isinstance(error, SyntaxError):
        text = str(error)  # Python prints a SyntaxError's own fields, and none of Ray's text.
    text = _COLOURS.sub("", text)
    ended = _explained(text.encode(errors="replace").decode())
    cause = getattr(error, "cause", error)
    if isinstance(cause, SpecError | CodeError):
        return ended.model_copy(update={"reason": " ".join(str(cause).split())[:2000]})
    if _is_a_death(cause) and not ended.own_traceback:
        reason = f"A process of the job died. {' '.join(str(cause).split())}"[:1000]
        return ended.model_copy(update={"reason": reason, "may_retry": True})
    return ended


def _is_a_death(cause: BaseException) -> bool:
    """Ray's own errors tell of a lost actor, object or node. One in a constructor is the code's."""
    is_rays = isinstance(cause, RayError) and not isinstance(cause, RayTaskError)
    return is_rays and not getattr(cause, "actor_init_failed", False)


def raise_uncovered(log: str) -> None:
    """RLlib would restart the remote runner that met the agent, and so lose just those episodes."""
    if UNCOVERED in log and (found := _UNCOVERED.search(log)):
        raise CodeError(found[1])


def raise_outside_space(log: str) -> None:
    """RLlib would restart the remote runner, and the run's page would not name the fault."""
    if "SpaceError" in log and _CRASH.search(log) and (found := _OUTSIDE_SPACE.search(log)):
        raise CodeError(found[1])


def raise_own_crash(log: str) -> None:
    if not _CRASH.search(log):
        return
    by_process = defaultdict(list)
    for process, line in _RELAYED.findall(log):
        by_process[process].append(line)
    for lines in by_process.values():
        crash = _CRASH.split("\n".join(lines), maxsplit=1)[1:]
        if crash and own_tracebacks(text := crash[0].partition("\n")[2]):
            raise OwnCrash(text)


def explain_crashes(log: str, outcome: str) -> Ended:
    """A runner's error reaches the driver only as lines of the log."""
    text = _RELAYED.sub(r"\2", log)
    found = _explained(text) if _ERROR_LINE.search(text) else None
    cause = found.reason if found else "They were killed, or their node was lost."
    return Ended(
        state="failed",
        reason=f"{outcome} {cause}",
        traceback=text[-50_000:],
        own_traceback=found.own_traceback if found else "",
        may_retry=found is None,
    )


def _explained(text: str) -> Ended:
    # Causes are printed before what they led to, and remote ones only ever arrive as text.
    causes = [line for line in _ERROR_LINE.findall(text) if ": " in line and "ray::" not in line]
    causes.sort(key=lambda line: line.startswith(("Ray", "Actor")))
    reason = causes[0] if causes else text.strip().splitlines()[-1]
    own = own_tracebacks(text)
    if own:
        # An error that the user raises while handling another is the one that they meant.
        raised = [each for each in own if each.frames[-1].is_own]
        reason = (raised[-1] if raised else own[0]).summary
    if outside := _OUTSIDE_SPACE.search(text):
        reason = outside[1]
    if "ModuleNotFoundError" in reason:
        reason += ". Add it to the package, or to its requirements.txt with code.requirements on."
    if "attempted relative import" in reason:
        reason += ". The package is on the path, not imported: bring the folder above it instead."
    return Ended(
        state="failed",
        reason=FOLDER.sub("", reason)[:1000],
        traceback=text[-50_000:],
        own_traceback="\n\nwhich led to:\n\n".join(each.text for each in own)[-20_000:],
    )
