"""Runs every check on a run, and tells the causes from their consequences."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from rlweb.alerts.fixes import merged
from rlweb.alerts.history import History
from rlweb.alerts.kinds import KINDS, Kind
from rlweb.alerts.outcomes import Outcome
from rlweb.alerts.progress import Progress
from rlweb.runs.models import Run

_MODULES_NAMED = 5


@dataclass(frozen=True)
class Check:
    """One kind's outcome. Among several modules it is the first's, with a fix for them all."""

    kind: Kind
    outcome: Outcome
    modules: list[str] = field(default_factory=list)
    """Those that show the sign, in a run with several agents or modules."""
    consequences: list["Check"] = field(default_factory=list)

    @property
    def text(self) -> str:
        if not self.modules:
            return self.outcome.text
        first, *others = self.modules
        named = ", ".join(others[:_MODULES_NAMED])
        if len(others) > _MODULES_NAMED:
            named += f" and {len(others) - _MODULES_NAMED:,} more"
        return f"Module {first}: {self.outcome.text}" + (f" Likewise {named}." if others else "")


@dataclass(frozen=True)
class Diagnosis:
    causes: list[Check]
    """The findings that no other explains, the likeliest first. Each holds its consequences."""
    passed: list[Check]
    unchecked: list[Kind]
    """Those that do not apply to the run, or whose metrics it lacks."""

    @property
    def findings(self) -> list[tuple[Check, Check | None]]:
        """Every finding with its cause. Those that have none come first."""
        following = [(check, cause) for cause in self.causes for check in cause.consequences]
        return [*((cause, None) for cause in self.causes), *following]

    def finding(self, kind: str) -> Check | None:
        return next((check for check, _ in self.findings if check.kind.name == kind), None)


def diagnose(history: History, run: Run | None = None) -> Diagnosis:
    """Without a `run`, only its learning is checked, and not its job."""
    diagnosis, progress = Diagnosis([], [], []), Progress(history)
    has_several = history.spec.is_multi_agent or len(history.modules) > 1
    for kind in KINDS:
        with np.errstate(all="ignore"):  # A spoilt run logs NaN and infinity.
            outcomes = [(name, said) for name, said in _outcomes(kind, progress, run) if said]
        found = [(module, outcome) for module, outcome in outcomes if outcome.text]
        if found:
            modules = [module for module, _ in found if module and has_several]
            outcome = _for_all(history, [outcome for _, outcome in found])
            _file(Check(kind, outcome, modules), diagnosis.causes)
        elif outcomes:
            diagnosis.passed.append(Check(kind, outcomes[0][1]))
        else:
            diagnosis.unchecked.append(kind)
    return diagnosis


def _outcomes(
    kind: Kind, progress: Progress, run: Run | None
) -> Iterator[tuple[str, Outcome | None]]:
    """Yields what the kind's check says, with the module's name if it is of one."""
    history = progress.history
    if kind.of_module:
        yield from ((module.name, kind.of_module(module, progress)) for module in history.modules)
    elif kind.of_returns:
        yield "", kind.of_returns(progress)
    elif kind.of_job and run and (job := run.job):
        yield "", kind.of_job(run, job, history.between(job.start_iteration or 0))


def _for_all(history: History, outcomes: list[Outcome]) -> Outcome:
    first = outcomes[0]
    if first.fix is None:
        return first
    changes = merged(history, (outcome.fix.changes for outcome in outcomes if outcome.fix))
    return replace(first, fix=replace(first.fix, changes=changes))


def _file(check: Check, causes: list[Check]) -> None:
    """Puts the finding under the first cause that explains it, or else among the causes."""
    for cause in causes:
        is_elsewhere = cause.modules and check.modules and check.modules[0] not in cause.modules
        if check.kind.name in cause.kind.explains.split() and not is_elsewhere:
            cause.consequences.append(check)
            return
    causes.append(check)
