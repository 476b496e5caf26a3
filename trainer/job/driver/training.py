"""The driver's side of a training job: iterations, checkpoints, and when to end."""

import math
import time

import ray
from ray.actor import ActorHandle
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from trainer.job import crashes
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.actors.base import spec_of
from trainer.job.actors.policy_server import PolicyServer
from trainer.job.driver import failures, output
from trainer.job.driver.actor_calls import awaited, deliver, setup
from trainer.job.driver.checkpoint_schedule import CheckpointSchedule
from trainer.job.driver.placement import Placement, placed
from trainer.job.driver.server_monitor import ServerMonitor
from trainer.media.logged import Logged
from trainer.media.sending import MediaSender
from trainer.outputs.folders import job_folder
from trainer.ray_internals import messages
from trainer.report.calls import Assignment, FileRequest
from trainer.report.events import Changed, Ended, Iteration
from trainer.report.shipper import Shipper
from trainer.spec.blocks import stopping
from trainer.spec.model import Spec
from trainer.spec.opponents import WIN_RATE

_PROGRESS_EVERY_S = 5
_CRASHING = "The env runners keep crashing, and nothing is sampled."
_NOTHING_SAMPLED = (
    "The budget ran out before any step was sampled. If the environment is slow, lower "
    "env_runners.rollout_fragment_length, or raise env_runners.sample_timeout_s or the budget."
)
_SAMPLE_PATIENCE_S = 5
"""How long IMPALA and APPO wait for a sample before the driver looks for a stop again."""
_CLOSE_S, _CLOSE_AFTER_FAILURE_S = 60, 5
_RELAY_S = 2
"""How long it takes for what an actor has printed to reach the driver."""


def train(assignment: Assignment, shipper: Shipper) -> Ended:
    spec = spec_of(assignment)
    server_class = PolicyServer if spec.is_external else None
    with placed(AlgorithmActor, assignment, shipper, server_class) as placement:
        try:
            _build(placement, spec, assignment, shipper)
        except IndexError as error:
            if not messages.built_no_env_runner(error):
                raise
            time.sleep(_RELAY_S)
            return failures.explain_crashes(output.latest_lines(), "No env runner could be built.")
        if assignment.start_iteration is not None:
            print(f"Carrying on from the checkpoint of iteration {assignment.start_iteration}.")
        if assignment.buffer_size:
            buffer = FileRequest(is_buffer=True)
            deliver(placement.actor, buffer, shipper)
            print(awaited(placement.actor.restore_buffer.remote(buffer), stop_on=shipper))
        patience = _CLOSE_AFTER_FAILURE_S
        try:
            ended = _TrainingLoop(placement, spec, assignment, shipper).run()
            patience = patience if ended.state == "failed" else _CLOSE_S
            return ended
        finally:
            _close(placement.actor, patience)


def _close(actor: ActorHandle, patience: float) -> None:
    """Lets the user's code finish its files, such as a video, before Ray kills the actors."""
    if job_folder() is None:
        return
    try:
        ray.get(actor.close.remote(), timeout=patience)
    except GetTimeoutError:
        print(f"The environments did not close in {patience} s. Open files may lack their ends.")
    except RayTaskError as error:
        print(f"The Algorithm could not be closed. {error.cause!r}")
    except RayError:  # The actor has died, which is how the job ends.
        pass


def _build(placement: Placement, spec: Spec, assignment: Assignment, shipper: Shipper) -> None:
    """Has the actor build its Algorithm, with the weights of the checkpoints it starts from."""
    actor, nodes, server = placement
    server_setup = server.setup.remote(assignment) if server else None
    checkpoint = setup(actor, assignment, shipper)
    if server_setup:  # The server must hold its bundle before a learner can take it.
        awaited(server_setup, stop_on=shipper)
    weight_sources = {pk: FileRequest(checkpoint=pk) for pk, _ in assignment.borrowed.values()}
    for file in weight_sources.values():
        deliver(actor, file, shipper)
        awaited(actor.match_image_layout.remote(file))
    for name, dataset in assignment.datasets.items():
        if dataset.get("recorded") and not spec.has_source:
            deliver(actor, FileRequest(dataset=name), shipper)
    built = actor.build.remote(nodes, checkpoint, server)
    shipper.send(awaited(built, stop_on=shipper, watch_log=_fails_on_user_errors(spec)))
    for module, (pk, source) in assignment.borrowed.items():
        awaited(actor.warm_start.remote(module, weight_sources[pk]))
        print(f"{module} has the weights of {source} in checkpoint {pk}.")
    for file in weight_sources.values():
        actor.discard_received.remote(file)


def _fails_on_user_errors(spec: Spec) -> bool:
    """Returns whether the run ends when the user's code crashes a remote runner.

    RLlib would restart the runner and hide the error, which only these settings ask for.
    """
    tolerant = ("ignore_env_runner_failures", "restart_failed_sub_environments")
    is_tolerant = any(spec.get(f"fault_tolerance.{name}") for name in tolerant)
    return bool(spec.code.package) and not is_tolerant


class _TrainingLoop:
    """Trains a built Algorithm until a stop condition holds, or the job is asked to stop."""

    def __init__(
        self, placement: Placement, spec: Spec, assignment: Assignment, shipper: Shipper
    ) -> None:
        self._actor, _, server = placement
        self._spec, self._assignment, self._shipper = spec, assignment, shipper
        self._monitor = ServerMonitor(server, shipper) if server else None
        self._media = MediaSender(shipper.send_with_files, lambda: shipper.is_media_full)
        self._checkpoints = CheckpointSchedule(self._actor, spec, shipper, self._media)
        runners = sum(bundle["role"].startswith("env runner") for bundle in assignment.bundles)
        self._crashes = crashes.CrashWatch(runners)
        self._iteration = assignment.start_iteration or 0
        self._env_steps = assignment.start_env_steps
        self._printed_at = -math.inf
        self._stop = dict(spec.stop)
        self._latest: Iteration | None = None
        self._began = time.monotonic() - ray.get(self._actor.wall_time.remote())

    @property
    def _deadline(self) -> float:
        return self._began + self._stop.get("seconds", math.inf)

    def run(self) -> Ended:
        self._poll_server()
        ended = None
        try:
            while ended is None:
                ended = self._step()
        finally:
            self._media.flush()
        self._checkpoints.finish()
        return ended

    def _step(self) -> Ended | None:
        """Trains for one iteration, and returns how the job ends if that was its last."""
        if self._shipper.stop_requested.is_set():
            return Ended(state="stopped")
        if stop_reason := self._stop_reason():  # A budget has been lowered to what is spent.
            return self._finished(stop_reason)
        self._take_changes()
        try:
            events = awaited(
                self._actor.train.remote(_SAMPLE_PATIENCE_S),
                watch_log=_fails_on_user_errors(self._spec),
                meanwhile=self._poll_server,
            )
        except ValueError as error:
            if not messages.has_no_env_runner(error):
                raise
            return failures.explain_crashes(output.latest_lines(), _CRASHING)
        if not events:  # Nothing has been sampled yet.
            if time.monotonic() <= self._deadline:
                return None
            limit = stopping.describe("seconds", self._stop["seconds"])
            return self._finished(f"Reached {limit}.")
        self._iteration += 1
        if self._monitor:
            self._monitor.poll(self._iteration)
        for event in events:
            if isinstance(event, Logged):
                self._media.add(event)
            else:
                self._shipper.send(event)
        return self._after_iteration(events[-1])

    def _after_iteration(self, latest: Iteration) -> Ended | None:
        self._latest, self._env_steps = latest, latest.env_steps
        self._checkpoints.after_iteration(latest.iteration)
        stop_reason = self._stop_reason()
        self._crashes.record(latest.env_steps, latest.metrics)
        empty_iterations = self._crashes.empty_iterations
        ends_with_no_sample = stop_reason and not latest.env_steps
        if empty_iterations >= crashes.PATIENCE or (empty_iterations and ends_with_no_sample):
            return failures.explain_crashes(output.latest_lines(), _CRASHING)
        if stop_reason or time.monotonic() - self._printed_at > _PROGRESS_EVERY_S:
            self._printed_at = time.monotonic()
            steps = f"{latest.env_steps:,} env steps"
            print(f"Iteration {latest.iteration}: {steps}, {_describe_score(latest)}")
        return self._finished(stop_reason) if stop_reason else None

    def _stop_reason(self) -> str | None:
        """Returns the stop condition that the latest iteration meets, as they now stand."""
        self._take_changes("stop.")
        if (latest := self._latest) is None:
            return None
        counts = {name: getattr(latest, name) for name in ("iteration", "env_steps", "wall_time")}
        return stopping.reached(self._stop, latest.metrics | counts, latest.filling)

    def _take_changes(self, prefix: str = "") -> None:
        """Makes the changes that users have asked for, and tells the server from when they hold."""
        for change in self._shipper.take_changes(prefix):
            section, _, name = change.path.partition(".")
            if section == "stop":
                conditions = self._stop | {name: change.value}
                self._stop = {key: limit for key, limit in conditions.items() if limit is not None}
                answer = Changed(
                    change=change.id, iteration=self._iteration + 1, env_steps=self._env_steps
                )
            else:
                answer = awaited(self._actor.change.remote(change))
            self._shipper.send(answer)
            print(change.describe(answer))

    def _poll_server(self) -> None:
        """Cuts short an iteration that waits for clients, if the job has to end or to save."""
        if self._monitor:
            is_spent = self._stop_reason() is not None or time.monotonic() > self._deadline
            is_over = is_spent or self._shipper.stop_requested.is_set()
            interrupt = is_over or self._checkpoints.is_requested
            self._monitor.poll(self._iteration + 1, interrupt=interrupt)

    def _finished(self, reason: str) -> Ended:
        """Returns the end at a stop condition, which is a failure if nothing was sampled."""
        inherited_steps = self._assignment.start_env_steps if self._assignment.is_fork else 0
        if self._env_steps > inherited_steps or self._spec.is_offline or self._spec.is_external:
            return Ended(state="finished", reason=reason)
        return Ended(state="failed", reason=_NOTHING_SAMPLED)


def _describe_score(latest: Iteration) -> str:
    if "return_mean" not in latest.metrics:
        return "no episode has finished yet"
    if not latest.is_zero_sum:
        return f"mean return {latest.metrics['return_mean']:.4g}"
    if WIN_RATE in latest.metrics:
        return f"win rate {latest.metrics[WIN_RATE]:.0%}"
    return "zero-sum, with no game against a fixed opponent"
