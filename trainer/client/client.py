"""Where a user of the client begins."""

import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any

from trainer.client.errors import Error, Refused
from trainer.client.finding import find_server
from trainer.client.runs import Run, Runs, runs_found
from trainer.client.scripts import Script
from trainer.client.sweeps import Sweep
from trainer.client.text import printable

SpecSource = Mapping[str, Any] | str | PathLike[str]
"""A spec, the path of a YAML or JSON file, or the name of a preset."""


class Client:
    """Reaches the server at RLWEB_URL with RLWEB_TOKEN, or else this machine's `rlweb up`.

    With `project`, runs are searched and launched in that project.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, project: str | None = None
    ) -> None:
        self.server = find_server(url, token)
        """Its `call` reaches any REST route."""
        self.project = project

    def runs(
        self, search: str = "", *, archived: bool | None = False, limit: int | None = None
    ) -> Runs:
        """Returns the runs that a search finds, newest first, as in the list of runs.

        `archived=True` gives only the archived ones, and None gives both kinds.
        """
        flag = None if archived is None else str(archived).lower()
        filters = {"q": search, "archived": flag, "project": self.project}
        found = runs_found(self.server, filters, limit)
        if self.project and not found:  # To the server, an unknown project just has no runs.
            names = [project["name"] for project in self.server.each("projects")]
            if self.project not in names:
                raise Error(f"You are in no project {self.project}. Yours: {', '.join(names)}.")
        return found

    def run(self, id: int) -> Run:
        return Run.fetch(self.server, id)

    def sweep(self, id: int) -> Sweep:
        return Sweep.fetch(self.server, id)

    def script(self, id: int) -> Script:
        return Script.fetch(self.server, id)

    def preset(self, name: str) -> dict[str, Any]:
        """Returns the spec of a saved preset, or of a built-in one such as `ppo-cartpole`."""
        from trainer.client import specs  # Its imports would slow every command.

        return specs.preset(self.server, name)

    def launch(
        self, spec: SpecSource, changes: Mapping[str, Any] | None = None, *, anyway: bool = False
    ) -> Run:
        """Queues a run. `changes` has values by path, such as `{"training.lr": 0.001}`.

        With `anyway`, an autoscaling cluster takes a run that does not fit yet.
        """
        return Run(self.server, self._launch(Run.kind, spec, changes, anyway))

    def launch_sweep(
        self, spec: SpecSource, changes: Mapping[str, Any] | None = None, *, anyway: bool = False
    ) -> Sweep:
        """Queues a spec that has `seeds`, `variants`, lists or ranges, as `launch` does a run."""
        return Sweep(self.server, self._launch(Sweep.kind, spec, changes, anyway))

    def __repr__(self) -> str:
        project = f", project {self.project!r}" if self.project else ""
        return f"<Client of {self.server.url}{project}>"

    def _launch(
        self, kind: str, given: SpecSource, changes: Mapping[str, Any] | None, anyway: bool
    ) -> dict[str, Any]:
        from trainer.client import specs
        from trainer.spec.problems import lines

        spec = specs.read(self.server, given, changes or {})
        query = {"project": self.project, "anyway": anyway or None}
        try:
            launched = self.server.call("POST", f"{kind}s", spec, query=query)
        except Refused as refusal:
            if "/api/v1/sweeps" in str(refusal.errors.get("sweep")):
                raise Error("This spec makes a sweep. Use launch_sweep.") from None
            raise
        for line in lines(launched["warnings"]):
            warnings.warn(printable(line), stacklevel=3)
        return launched
