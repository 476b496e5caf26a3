"""The actor in bundle 0, which holds the Algorithm."""

import gc
import platform
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from trainer import private
from trainer.envs.exercise import Exercise
from trainer.job.crashes import train_once
from trainer.job.results import Progress, Results
from trainer.job.worker import Worker
from trainer.own import exit_as_error
from trainer.report.events import CheckpointSaved, Event, Started
from trainer.report.files import pieces_of
from trainer.spec.algorithms import ALGORITHMS


class MainProcess(Worker):
    @exit_as_error()
    def build(self, nodes: list[str], checkpoint: bytes | None = None) -> Started:
        import torch

        from trainer.envs.adapters import for_rllib
        from trainer.job import inspection, weights

        # A debugging aid that rescans each batch of logits. A NaN still shows in the losses.
        torch.distributions.Distribution.set_default_validate_args(False)
        spec, config = self.spec, self.config()
        if spec.recipe.runs_own_code:
            # RLlib's own error for a step of the wrong form names neither the step nor the form.
            Exercise(for_rllib(self.env), self.agents, strict=False).play(1, 0)
        self.env.close()
        with tempfile.TemporaryDirectory() as unused:
            private.keep_trial_folders_in(Path(unused))
            self.algorithm = config.build_algo()
        weights.allow_idle_updates(self.algorithm)
        gc.freeze()
        packages = {name: version(name) for name in ("ray", "torch", "gymnasium")}
        started = Started(
            nodes=nodes,
            actors=inspection.actors(self.algorithm),
            versions={"python": platform.python_version(), **packages},
            config=inspection.effective_config(self.algorithm, spec.algorithm),
            layers=inspection.layers(self.algorithm),
        )
        earlier = self._restore(checkpoint) if checkpoint else None
        self.results = Results(
            config.metrics_num_episodes_for_smoothing,
            config.evaluation_interval,
            ALGORITHMS[spec.algorithm],
            earlier,
        )
        return started

    def borrow(self, module: str, checkpoint: bytes) -> None:
        from trainer.job import restoring

        restoring.borrow(self.algorithm, module, checkpoint, self.assignment.borrowed[module][1])

    @exit_as_error()
    def train(self) -> list[Event]:
        """One iteration: its episodes, then its metrics."""
        return self.results.events(train_once(self.algorithm))

    def save(self, *, was_asked_for: bool = False) -> Iterator[Event]:
        from trainer.job import saving

        with tempfile.TemporaryDirectory() as folder:
            archive = saving.write(self.algorithm, self.results.progress, Path(folder))
            sent = yield from pieces_of(archive)
        yield CheckpointSaved(file=sent, was_asked_for=was_asked_for)

    def _restore(self, checkpoint: bytes) -> Progress:
        from trainer.job import restoring, saving

        with saving.opened(checkpoint) as (folder, extras):
            new = [*self.spec.snapshots, *self.assignment.borrowed]
            restoring.restore(self.algorithm, folder, extras, new)
        earlier = Progress(**extras.progress)
        # A fork may be of another task, so its means begin afresh.
        return (
            Progress(earlier.env_steps, earlier.wall_time) if self.assignment.is_fork else earlier
        )
