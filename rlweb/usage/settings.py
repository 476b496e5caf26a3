"""The settings that a run trains with, as far as they are known."""

from typing import Any

from rlweb.runs.models import Run
from trainer.spec.paths import values_of


class Settings:
    def __init__(self, run: Run) -> None:
        self.spec = run.parsed_spec
        self._built = values_of({"config": run.job.effective_config if run.job else {}})

    def __getitem__(self, path: str) -> Any:
        """Returns None if the algorithm is unknown, or does not read the setting."""
        if path in self._built:
            return self.spec.get(path, self._built[path])
        return self.spec.effective(path) if "algorithm" in self.spec.data else None

    def number(self, path: str, default: float) -> float:
        """Returns `default` for what is not a positive number, as in a stranger's params.json."""
        value = self[path]
        return value if isinstance(value, int | float) and 0 < value < 1e15 else default
