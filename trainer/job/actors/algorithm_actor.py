"""The actor in bundle 0, which holds the Algorithm."""

import gc
import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray.actor import ActorHandle

from trainer import ray_internals
from trainer.algorithms import ALGORITHMS
from trainer.diagnostics.measuring import DiagnosticsOfRun
from trainer.envs.checks.random_play import RandomPlay
from trainer.fast.reporting import FastPathOfRun
from trainer.job.actors.async_sampling import SampleWaiter, StillSampling
from trainer.job.actors.base import BaseActor
from trainer.job.actors.pipeline import Pipeline, with_server_steps
from trainer.job.crashes import train_once
from trainer.job.results import Progress, Results
from trainer.media.logged import Content, Logged
from trainer.outputs import folders, open_files
from trainer.outputs.undoing import EnvironmentCheck
from trainer.report.calls import Change, FileRequest
from trainer.report.events import BufferSaved, Changed, CheckpointSaved, Event, Started
from trainer.report.files import Outgoing, parts_of
from trainer.spec.blocks.diagnosis import MEASURE, RANDOM_BASELINE
from trainer.user_code import exit_as_error

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm, AlgorithmConfig


class AlgorithmActor(BaseActor):
    def find_agents(self) -> None:
        """A source's config is complete without them, and may have no environment to ask."""
        if self.source_config is None:
            super().find_agents()
        else:
            self.agents = ()

    @exit_as_error()
    def build(
        self,
        nodes: list[str],
        checkpoint: FileRequest | None = None,
        server: ActorHandle | None = None,
    ) -> Started:
        """Builds the Algorithm, and restores the checkpoint. An external run has a `server`."""
        import torch

        from trainer.diagnostics.usage.meter import UsageMeter
        from trainer.job import inspection, weights
        from trainer.job.changing.settings import LiveSettings
        from trainer.job.checkpoints import replay_buffer
        from trainer.media.finding import MediaFinder

        # A debugging aid that rescans each batch of logits. A NaN still shows in the losses.
        torch.distributions.Distribution.set_default_validate_args(False)
        if checkpoint:
            self.match_image_layout(checkpoint)
        spec, config = self.spec, self.job_config()
        self.server = server
        self._observation_samples: dict[str, Any] = {}
        self._score: float | None = None
        if server:
            from trainer.external.runner import ExternalRunner

            config.env_runners(env_runner_cls=ExternalRunner)
        self._diagnostics = DiagnosticsOfRun(is_wanted=spec.effective(MEASURE))
        self._diagnostics.random_play = self._play_at_random(config)
        with tempfile.TemporaryDirectory() as unused:
            folder = folders.job_folder()
            ray_internals.keep_trial_folders_in(
                folder / folders.LOGDIRS if folder else Path(unused)
            )
            self.algorithm = self._construct(config)
        replay_buffer.seed_own_buffer(self.algorithm)
        weights.allow_idle_updates(self.algorithm)
        ray_internals.keep_modules_of_late_agents()
        self._fast_path = FastPathOfRun(self.algorithm, is_wanted=spec.fast_path)
        self._usage = UsageMeter(server)
        self._waiter = None
        if spec.is_asynchronous and not server:
            self._waiter = self.algorithm.training_step = SampleWaiter(self.algorithm)
        gc.freeze()
        started = inspection.started(self.algorithm, spec.algorithm, nodes)
        earlier = self._restore(checkpoint) if checkpoint else Progress()
        self.pipeline = Pipeline(earlier.pipeline, earlier.env_steps)
        if server:
            runner = self.algorithm.env_runner
            runner.server = server
            serving = server.serve_run.remote(runner.get_state(), self._observation_samples)
            started.actors.append(ray.get(serving))
        self.results = Results(
            config.metrics_num_episodes_for_smoothing,
            config.evaluation_interval,
            ALGORITHMS[spec.algorithm],
            earlier,
            spec,
        )
        self._media = MediaFinder()
        self._live_settings = LiveSettings(self.results, spec, server)
        return started

    def _play_at_random(self, config: "AlgorithmConfig") -> dict[str, float]:
        """Is done with the actor's own environment, and returns the random baseline's metrics."""
        from trainer.diagnostics import random_baseline
        from trainer.envs.adapters import for_rllib

        is_wanted = self.spec.effective(RANDOM_BASELINE) and not self.spec.is_external
        if self.source_config is not None:
            return random_baseline.play_in(config) if is_wanted else {}
        check = EnvironmentCheck()
        if self.spec.recipe.runs_own_code:
            # RLlib's own error for a step of the wrong form names neither the step nor the form.
            RandomPlay(for_rllib(self.env), self.agents, strict=False).play(1, 0)
        self.env.close()
        del self.env
        check.undo()
        return random_baseline.play(self.make_env) if is_wanted else {}

    def _construct(self, config: "AlgorithmConfig") -> "Algorithm":
        if self.source_config is not None:
            return self.captured.build(config)
        if recorded := [file for file in self.received if file.dataset]:
            from trainer.job import recorded_data

            files = {self.datasets[str(f.dataset)].path: self.received.pop(f) for f in recorded}
            recorded_data.use(config, files)
        return config.build_algo()

    def change(self, change: Change) -> Changed:
        return self._live_settings.change(self.algorithm, change, self.algorithm.iteration + 1)

    @exit_as_error()
    def close(self) -> None:
        """Writes out each process's open files, and closes the environments."""
        algorithm = self.algorithm
        open_files.flush()
        for group in filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)):
            group.foreach_env_runner(open_files.flush, local_env_runner=False)
        if algorithm.learner_group and algorithm.learner_group.is_remote:
            algorithm.learner_group.foreach_learner(open_files.flush)
        algorithm.stop()

    def wall_time(self) -> float:
        return self.results.progress.wall_time

    def warm_start(self, module: str, checkpoint: FileRequest) -> None:
        from trainer.job.checkpoints import restoring

        _, source = self.assignment.borrowed[module]
        restoring.warm_start(self.algorithm, module, self.received[checkpoint], source)

    def restore_buffer(self, buffer: FileRequest) -> str:
        """Fills the replay buffer from a received file. Returns a line to log."""
        from trainer.job.checkpoints import replay_buffer

        try:
            with self.received.pop(buffer) as file:
                steps = replay_buffer.restore(self.algorithm, file)
        except Exception as error:  # Unpickling can raise anything, and the weights are still good.
            return f"The replay buffer cannot be read, so it warms up again. {error!r}"
        return f"The replay buffer is restored, with {steps:,} env steps."

    @exit_as_error()
    def train(self, patience: float = math.inf) -> list[Event | Logged]:
        """Returns one iteration's media, if any, its episodes, and last its metrics.

        It returns nothing if IMPALA or APPO has had no sample in `patience` seconds.
        """
        if self._waiter:
            self._waiter.begin_iteration(patience)
        self._diagnostics.begin_iteration(self.algorithm)
        try:
            with self._usage.iteration(self.algorithm):
                result = self._iterate() | self._diagnostics.metrics(self.algorithm)
        except StillSampling:
            return []
        played, queue_metrics = [], {}
        if self.server:
            played, metrics, queue_metrics = ray.get(self.server.end_iteration.remote())
            result |= metrics
        if self.spec.is_asynchronous and self.spec.has_pipeline:
            learner_metrics = self.pipeline.of_learners(self.algorithm, result)
            queue_metrics = with_server_steps(learner_metrics, queue_metrics)
        if queue_metrics:
            result["pipeline"] = self.pipeline.since_the_start(queue_metrics)
        events: list[Any] = self.results.events(result, played)
        metric = self.spec.checkpoints.best_metric
        if metric and (score := events[-1].metrics.get(metric)) is not None:
            self._score = score if math.isfinite(score) else None
        if media := self._media_in(result):
            events.insert(0, Logged(events[-1].iteration, events[-1].env_steps, media))
        return [*self._fast_path.news(), *self._usage.news(), *events]

    def _media_in(self, result: dict[str, Any]) -> list[tuple[str, Content]]:
        from trainer.job.own_functions import with_returned

        return self._media.in_result(with_returned(self.algorithm, result), self.algorithm.metrics)

    def _iterate(self) -> dict[str, Any]:
        """Returns RLlib's result, or only the counts if the wait for clients was interrupted."""
        from trainer.external.runner import Interrupted

        algorithm = self.algorithm
        try:
            return train_once(algorithm)
        except Interrupted:
            counted = {"training_iteration": algorithm.iteration + 1}
            algorithm.set_state(counted)
            name = ALGORITHMS[self.spec.algorithm].steps_metric
            return counted | {name: algorithm.metrics.peek(("env_runners", name), default=0)}

    def save(self, *, was_asked_for: bool = False) -> Iterator[Outgoing]:
        from trainer.job.checkpoints import saving

        progress = replace(self.results.progress, pipeline=self.pipeline.totals)
        if self.server:
            connectors, self._observation_samples = ray.get(self.server.for_checkpoint.remote())
            self.algorithm.env_runner.set_state(connectors)
        with tempfile.TemporaryDirectory() as folder:
            archive = saving.write(
                self.algorithm, progress, Path(folder), self._observation_samples
            )
            sent = yield from parts_of(archive)
        yield CheckpointSaved(file=sent, was_asked_for=was_asked_for, score=self._score)

    def save_buffer(self) -> Iterator[Outgoing]:
        from trainer.job.checkpoints import replay_buffer

        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, f"replay-buffer-{self.algorithm.iteration:06d}.zip")
            replay_buffer.write(replay_buffer.buffer_of(self.algorithm), archive)
            sent = yield from parts_of(archive)
        yield BufferSaved(file=sent)

    def _restore(self, checkpoint: FileRequest) -> Progress:
        from trainer.job.checkpoints import restoring, saving

        with saving.opened(self.received[checkpoint], self.assignment) as (folder, extras):
            new = [*self.spec.snapshots, *self.assignment.borrowed]
            resumes_a_function = self.spec.maps_by_function and not self.assignment.is_fork
            if self.source_config is not None or resumes_a_function:
                restoring.refuse_added_modules(self.algorithm, extras)
            restoring.restore(self.algorithm, folder, extras, new)
        self.discard_received(checkpoint)
        earlier, self._observation_samples = Progress(**extras.progress), extras.kept
        # A fork may be of another task, so its means begin afresh.
        return (
            Progress(earlier.env_steps, earlier.wall_time) if self.assignment.is_fork else earlier
        )
