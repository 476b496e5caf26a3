"""What each process of a script is told, through an environment variable."""

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

VARIABLE = "RLWEB_SCRIPT"
IN_TRIAL = "RLWEB_IN_TRIAL"
"""Is set in the actor of a Tune trial, and in what that starts."""
REFUSED = "The script cannot go on: "
"""Begins the line that a script prints in place of a traceback, when a refusal ends it."""


@dataclass(frozen=True)
class ScriptContext:
    url: str
    token: str
    """The script's job's. With it, a process asks for a run for each Algorithm."""
    spec: dict[str, Any]
    """The script's, with its `source`, the overrides under `config`, and `checkpoints`."""
    folder: str = ""
    """Where the runs are written under `rlweb report`, whose spec is a `name` and a `project`."""
    variables: list[str] = field(default_factory=list)
    """The names of the variables that it was launched with, which its workers get too."""

    def as_variable(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}


def current() -> ScriptContext:
    return ScriptContext(**json.loads(os.environ[VARIABLE]))
