"""How a script ends on an error that it does not catch."""

import os
import subprocess
import sys

from tests.installation import ROOT
from trainer.scripts import driver
from trainer.scripts.context import ScriptContext


def ending_of(error):
    """Returns what a script prints as it raises this error, and its job's last event."""
    script = (
        "from trainer.scripts import hooks; from trainer.user_code import CodeError\n"
        f"hooks.install(); raise {error}"
    )
    environment = os.environ | ScriptContext("", "", {}).as_variable()
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=ROOT, capture_output=True, text=True
    )
    return done.stderr, driver._ending(done.returncode, done.stderr)


def test_a_refusal_is_its_message_alone():
    message = "rlweb refuses this Algorithm. This can never fit."
    printed, ended = ending_of(f"CodeError({message!r})")
    assert printed == f"The script cannot go on: {message}\n"
    assert (ended.state, ended.reason, ended.traceback) == ("failed", message, "")


def test_any_other_error_keeps_its_traceback():
    printed, ended = ending_of("KeyError('lr')")
    assert printed.startswith("Traceback")
    assert (ended.reason, ended.traceback) == ("KeyError: 'lr'", printed)
