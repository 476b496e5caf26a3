"""Finds the cause of a failure under the layers that Ray and RLlib wrap it in."""

import re
import traceback

from ray.exceptions import RayError, RayTaskError

from trainer.job.driver.tracebacks import own_tracebacks
from trainer.ray_internals import messages
from trainer.report.events import Ended
from trainer.spec.mapping import UNCOVERED
from trainer.spec.problems import SpecError
from trainer.user_code import FOLDER, CodeError

_ERROR_LINE = re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception|Exit|Interrupt)\b.*)$", re.MULTILINE)
_UNMAPPED_AGENT = re.compile(rf"LookupError: ({UNCOVERED}.*)")
_OUTSIDE_SPACE = re.compile(r"\bSpaceError: (.*)")


class UserCodeCrash(Exception):
    """Holds what another process printed as the user's code raised an error in it."""


def explain(error: BaseException) -> Ended:
    """Returns the event that ends the job, with the error's first cause as its reason."""
    if isinstance(error, UserCodeCrash):
        return explain_text(str(error))
    text = "".join(traceback.format_exception(error))
    if isinstance(error, RayTaskError) and isinstance(error, SyntaxError):
        text = str(error)  # Python prints a SyntaxError's own fields, and none of Ray's text.
    text = messages.without_colours(text)
    ended = explain_text(text.encode(errors="replace").decode())
    cause = getattr(error, "cause", error)
    if isinstance(cause, SpecError | CodeError):
        return ended.model_copy(update={"reason": " ".join(str(cause).split())[:2000]})
    if _is_a_lost_process(cause) and not ended.own_traceback:
        reason = f"A process of the job died. {' '.join(str(cause).split())}"[:1000]
        return ended.model_copy(update={"reason": reason, "may_retry": True})
    return ended


def _is_a_lost_process(cause: BaseException) -> bool:
    """Returns whether Ray lost an actor, an object or a node. A failed constructor is no loss."""
    is_rays = isinstance(cause, RayError) and not isinstance(cause, RayTaskError)
    return is_rays and not getattr(cause, "actor_init_failed", False)


def raise_hidden_errors(log: str, *, include_user_code: bool) -> None:
    """Raises the error that a remote runner has logged, if that should end the run.

    RLlib would restart the runner and lose its episodes, and the run's page would not say why.
    """
    if UNCOVERED in log and (found := _UNMAPPED_AGENT.search(messages.as_printed(log))):
        raise CodeError(found[1])
    if not messages.announces_a_crash(log):
        return
    if "SpaceError" in log and (found := _OUTSIDE_SPACE.search(messages.as_printed(log))):
        raise CodeError(found[1])
    if include_user_code:
        for report in messages.crash_reports(log):
            if own_tracebacks(report):
                raise UserCodeCrash(report)


def explain_crashes(log: str, outcome: str) -> Ended:
    """Explains the crashes of remote runners, whose errors reach the driver only in the log."""
    text = messages.as_printed(log)
    found = explain_text(text) if _ERROR_LINE.search(text) else None
    cause = found.reason if found else "They were killed, or their node was lost."
    return Ended(
        state="failed",
        reason=f"{outcome} {cause}",
        traceback=text[-50_000:],
        own_traceback=found.own_traceback if found else "",
        may_retry=found is None,
    )


def explain_text(text: str) -> Ended:
    # Causes are printed before what they led to, and remote ones only ever arrive as text.
    causes = [
        line
        for line in _ERROR_LINE.findall(text)
        if ": " in line and not messages.names_a_task(line)
    ]
    causes.sort(key=messages.is_a_wrapper)
    reason = causes[0] if causes else text.strip().splitlines()[-1]
    own = own_tracebacks(text)
    if own:
        # An error that the user raises while handling another is the one that they meant.
        raised = [trace for trace in own if trace.frames[-1].is_own]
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
        own_traceback="\n\nwhich led to:\n\n".join(trace.text for trace in own)[-20_000:],
    )
