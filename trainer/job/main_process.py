"""The actor in bundle 0, which holds the Algorithm."""

import gc
import platform
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from trainer import private
from trainer.job.results import Results
from trainer.report.events import Assignment, CheckpointSaved, Event, Started
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.datasets import DataSet, named_in
from trainer.spec.model import Spec


class MainProcess:
    def build(self, assignment: Assignment, nodes: list[str]) -> Started:
        # Importing torch and RLlib makes 700,000 objects that live for ever. Kept from the
        # collector, they cost nothing now, and nothing at each full collection during training.
        gc.disable()
        import torch

        from trainer.job import inspection
        from trainer.job.wiring import job_config  # Imports RLlib, which the driver must not.

        # A debugging aid that rescans each batch of logits. A NaN still shows in the losses.
        torch.distributions.Distribution.set_default_validate_args(False)
        spec = Spec(assignment.spec)
        datasets = {name: DataSet(**each) for name, each in assignment.datasets.items()}
        if missing := set(named_in(spec).values()) - datasets.keys():
            raise LookupError(f"The data set {missing.pop()} is no longer registered.")
        config = job_config(spec, assignment.seed, datasets)
        with tempfile.TemporaryDirectory() as unused:
            private.keep_trial_folders_in(Path(unused))
            self.algorithm = config.build_algo()
        gc.freeze()
        gc.set_threshold(20_000)  # Sampling makes many short-lived objects, and few cycles.
        gc.enable()
        packages = {name: version(name) for name in ("ray", "torch", "gymnasium")}
        started = Started(
            nodes=nodes,
            actors=inspection.actors(self.algorithm),
            versions={"python": platform.python_version(), **packages},
            config=inspection.effective_config(self.algorithm, spec.algorithm),
            layers=inspection.layers(self.algorithm),
        )
        self.results = Results(
            config.metrics_num_episodes_for_smoothing,
            config.evaluation_interval,
            ALGORITHMS[spec.algorithm],
        )
        return started

    def train(self) -> list[Event]:
        """One iteration: its episodes, then its metrics."""
        return self.results.events(self.algorithm.train())

    def save(self, parent: str) -> CheckpointSaved:
        """The folder gets its name only once it is whole."""
        folder = Path(parent, f"iteration-{self.algorithm.iteration:06d}")
        unfinished = folder.with_suffix(".partial")
        try:
            self.algorithm.save_to_path(unfinished)
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
        return CheckpointSaved(
            iteration=self.algorithm.iteration,
            env_steps=self.results.env_steps,
            folder=folder.name,
            size=sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()),
        )
