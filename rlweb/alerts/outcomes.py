"""What a check returns."""

import math
from dataclasses import dataclass

from rlweb.alerts.fixes import Fix
from rlweb.alerts.history import Points
from rlweb.web.templatetags.figures import figure


@dataclass(frozen=True)
class Evidence:
    """A metric's value, and the range in which that would be sound."""

    metric: str
    value: float
    iteration: int
    sound_min: float | None = None
    sound_max: float | None = None

    @classmethod
    def of(cls, points: Points, value: float | None = None, **sound: float | None) -> "Evidence":
        """With no `value`, or with NaN for one, it is the latest point's."""
        shown = float(points.values[-1]) if value is None or math.isnan(value) else value
        return cls(points.metric, shown, int(points.iterations[-1]), **sound)

    @property
    def is_in_range(self) -> bool:
        is_low = self.sound_min is not None and self.value < self.sound_min
        return not is_low and (self.sound_max is None or self.value <= self.sound_max)

    @property
    def sound_range(self) -> str:
        if self.sound_max is None:
            return "" if self.sound_min is None else f"above {figure(self.sound_min)}"
        return f"{figure(self.sound_min)} to {figure(self.sound_max)}"


@dataclass(frozen=True)
class Outcome:
    evidence: Evidence | None = None
    text: str = ""
    """What is wrong, with its figures. It is empty if nothing is."""
    advice: str = ""
    fix: Fix | None = None
    is_early: bool = False
    """The run has too few points for a verdict."""
