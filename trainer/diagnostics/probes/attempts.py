"""Tells from a module's measurements whether it has passed a probe, or has come to rest."""

from dataclasses import dataclass, field

import numpy as np

from trainer.diagnostics.probes.catalog import Probe
from trainer.diagnostics.probes.measuring import TOLERANCE, Measurement

_FEWEST_ITERATIONS = 15
"""Before this many, a module is taken to be improving."""


@dataclass
class Attempt:
    """One module's training on one probe."""

    probe: Probe
    measurements: list[Measurement] = field(default_factory=list)
    doubt: str = ""
    """Why the probe may not suit this module, if there is a reason to think so."""
    slow_optimizer: str = ""
    """A sentence about an optimizer of the Learner's own that the probe could not speed up."""

    @property
    def has_passed(self) -> bool:
        """A value must be right twice in a row, since it may be on its way to a wrong one."""
        needed = 1 if self.probe.rewards_actions else 2
        latest = self.measurements[-needed:]
        return len(latest) == needed and all(one.error <= TOLERANCE for one in latest)

    @property
    def is_improving(self) -> bool:
        errors = [one.error for one in self.measurements]
        if len(errors) < _FEWEST_ITERATIONS:
            return True
        third = len(errors) // 3
        before, lately = np.median(errors[-2 * third : -third]), np.median(errors[-third:])
        return bool(lately < before - (0.04 if self.probe.rewards_actions else 0.02))

    @property
    def is_over(self) -> bool:
        return self.has_passed or not self.is_improving
