"""The actor in bundle 0, which holds the Algorithm."""

import gc
import platform
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from trainer import private
from trainer.envs.exercise import Exercise
from trainer.job.results import Results
from trainer.job.worker import Worker
from trainer.report.events import CheckpointSaved, Event, Started
from trainer.spec.algorithms import ALGORITHMS


class MainProcess(Worker):
    def build(self, nodes: list[str]) -> Started:
        import torch

        from trainer.envs.adapters import for_rllib
        from trainer.job import inspection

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
        gc.freeze()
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
