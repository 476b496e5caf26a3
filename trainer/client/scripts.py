"""A script that `rlweb run` has launched."""

from __future__ import annotations

from trainer.client import waiting
from trainer.client.launched import Logging
from trainer.client.runs import Runs, count_of, runs_found


class Script(Logging):
    kind = "script"

    @property
    def runs(self) -> Runs:
        """One for each Algorithm that it has built by now, oldest first."""
        return runs_found(self._server, {"q": f"script = {self.id}"})[::-1]

    def stop(self, *, force: bool = False) -> Script:
        """Stops its runs, each with a checkpoint, and then the script. `force` ends all at once."""
        return self._act("stop", {"force": force})

    def _watch(self, show: waiting.Show, timeout: float | None) -> None:
        for data in waiting.polled(self._server, self._route, show, timeout):
            self._take(data)
            if data["runs"]:
                latest = f"{self._server.url}/runs/{data['runs'][-1]}"
                show(f"{self.state}, with {self._so_far()}", latest, None)
            else:
                show(self.state, self.reason, None)

    def _so_far(self) -> str:
        return count_of(len(self.data["runs"]))
