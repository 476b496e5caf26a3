"""A checkpoint on the server, which can be downloaded whole or as a policy."""

import shutil
import tempfile
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

from trainer.client import waiting
from trainer.client.errors import Failed
from trainer.client.launched import failure_of
from trainer.client.policies import Policy, require_runtime
from trainer.client.server import Server


class Checkpoint:
    def __init__(self, server: Server, data: dict[str, Any]) -> None:
        self._server = server
        self.data = data
        self.id: int = data["id"]
        self.run: int = data["run"]
        self.iteration: int = data["iteration"]
        self.env_steps: int = data["env_steps"]
        self.return_mean: float | None = data["return_mean"]
        self.rank: int | None = data["rank"]
        """Its place among its run's checkpoints, from 1, if it has a score."""
        self.superseded: bool = data["superseded"]

    def download(self, folder: str | PathLike[str] = ".") -> Path:
        """Unpacks it to `run-ID-checkpoint-ID` in the folder, in place of an earlier download.

        Returns the absolute path, which RLlib's `from_checkpoint` needs. Loading a checkpoint
        unpickles it, and so runs any code that its maker put there.
        """
        parent = Path(folder).expanduser().resolve()
        parent.mkdir(parents=True, exist_ok=True)
        target = parent / f"run-{self.run:d}-checkpoint-{self.id:d}"
        with tempfile.TemporaryDirectory(prefix=".", dir=parent) as drafts:
            with Path(drafts, "checkpoint.zip").open("w+b") as archive:
                self._server.download(f"checkpoints/{self.id}/file", archive)
                with zipfile.ZipFile(archive) as packed:
                    packed.extractall(Path(drafts, "unpacked"))
            shutil.rmtree(target, ignore_errors=True)
            Path(drafts, "unpacked").rename(target)
        return target

    def policy(self, module: str = "") -> Policy:
        """Returns a module with its connectors, as a function from observations to actions.

        The first call has the server export it to ONNX, and waits for that. `module` may be left
        out if there is only one.
        """
        require_runtime()
        route = f"exports/{self._export_of(module)}"
        export = waiting.ended(self._server, route)
        if not export["model"]:
            raise Failed(failure_of("export", export))
        return Policy(self._server.read(f"{route}/file"), export["model"]["description"])

    def __repr__(self) -> str:
        score = "" if self.return_mean is None else f", return {self.return_mean:.4g}"
        return f"<Checkpoint {self.id} of run {self.run}: iteration {self.iteration:,}{score}>"

    def _export_of(self, module: str) -> int:
        """Returns the id of an export that is done or under way, and else starts one."""
        route = f"checkpoints/{self.id}/exports"
        modules = [module] if module else self.data["modules"]
        for export in self._server.each(route):
            is_usable = export["model"] or export["state"] in ("queued", "starting", "running")
            if is_usable and [export["options"]["module"]] == modules:
                return export["id"]
        return self._server.call("POST", route, {"module": module} if module else {})["id"]
