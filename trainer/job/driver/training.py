"""The driver's side of a training job: iterations, checkpoints, and when to end."""

import math
import time
from typing import Any

import ray

from trainer.job import crashes
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.actors.policy_server import PolicyServer
from trainer.job.driver import failures, output
from trainer.job.driver.actor_calls import awaited, deliver, setup
from trainer.job.driver.checkpoint_schedule import CheckpointSchedule
from trainer.job.driver.placement import placed
from trainer.job.driver.server_monitor import ServerMonitor
from trainer.ray_internals import messages
from trainer.report.events import Assignment, Ended, FileRequest, Iteration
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
_RELAY_S = 2
"""For what an actor has printed to reach the driver."""


def train(assignment: Assignment, shipper: Shipper) -> Ended:
    spec = Spec(assignment.spec)
    beside = PolicyServer if spec.is_external else None
    with placed(AlgorithmActor, assignment, shipper, beside) as (actors, nodes):
        main_process, server = actors if beside else (actors, None)
        seen = server and server.setup.remote(assignment)
        checkpoint = setup(main_process, assignment, shipper)
        if server:
            awaited(seen, stop_on=shipper)  # It has its bundle before a learner can take it.
        weight_sources = {pk: FileRequest(checkpoint=pk) for pk, _ in assignment.borrowed.values()}
        for file in weight_sources.values():
            deliver(main_process, file, shipper)
            awaited(main_process.follow.remote(file))
        built = main_process.build.remote(nodes, checkpoint, server)
        try:
            shipper.send(awaited(built, stop_on=shipper, watch_log=_fails_on_own_errors(spec)))
        except IndexError as error:
            if not messages.built_no_env_runner(error):
                raise
            time.sleep(_RELAY_S)
            return failures.explain_crashes(output.latest_lines(), "No env runner could be built.")
        for module, (pk, source) in assignment.borrowed.items():
            awaited(main_process.borrow.remote(module, weight_sources[pk]))
            print(f"{module} has the weights of {source} in checkpoint {pk}.")
        for file in weight_sources.values():
            main_process.discard_received.remote(file)
        if assignment.start_iteration is not None:
            print(f"Carrying on from the checkpoint of iteration {assignment.start_iteration}.")
        if assignment.buffer_size:
            buffer = FileRequest(is_buffer=True)
            deliver(main_process, buffer, shipper)
            print(awaited(main_process.restore_buffer.remote(buffer), stop_on=shipper))
        saver = CheckpointSchedule(main_process, spec, shipper)
        ended = _iterate(main_process, assignment, shipper, saver, server)
        saver.finish()
        return ended


def _fails_on_own_errors(spec: Spec) -> bool:
    """RLlib would restart a remote runner that the user's code crashes, and hide the error."""
    forgiven = ("ignore_env_runner_failures", "restart_failed_sub_environments")
    return bool(spec.code.package) and not any(spec.get(f"fault_tolerance.{n}") for n in forgiven)


def _iterate(
    main_process: Any,
    assignment: Assignment,
    shipper: Shipper,
    saver: CheckpointSchedule,
    server: Any,
) -> Ended:
    spec, watch = Spec(assignment.spec), crashes.CrashWatch()
    stop, strict = spec.stop, _fails_on_own_errors(spec)
    runners = sum(bundle["role"].startswith("env runner") for bundle in assignment.bundles)
    printed_at = -math.inf
    monitor = server and ServerMonitor(server, shipper)
    iteration = assignment.start_iteration or 0
    env_steps, seconds = assignment.start_env_steps, ray.get(main_process.wall_time.remote())
    deadline = time.monotonic() + stop.get("seconds", math.inf) - seconds

    def attend() -> None:
        """An iteration that waits for clients is cut short whenever the job has more to do."""
        if monitor:
            is_over = shipper.stop_requested.is_set() or time.monotonic() > deadline
            monitor.attend(iteration + 1, interrupt=is_over or saver.is_asked)

    def finished(reason: str) -> Ended:
        has_sampled = env_steps > (assignment.start_env_steps if assignment.is_fork else 0)
        if has_sampled or spec.is_offline or spec.is_external:
            return Ended(state="finished", reason=reason)
        return Ended(state="failed", reason=_NOTHING_SAMPLED)

    attend()
    while not shipper.stop_requested.is_set():
        try:
            training = main_process.train.remote(_SAMPLE_PATIENCE_S)
            events = awaited(training, watch_log=strict, meanwhile=attend)
        except ValueError as error:
            if not messages.has_no_env_runner(error):
                raise
            return failures.explain_crashes(output.latest_lines(), _CRASHING)
        if not events:
            if time.monotonic() > deadline:
                return finished(f"Reached {stopping.describe('seconds', stop['seconds'])}.")
            continue
        iteration += 1
        if monitor:
            monitor.attend(iteration)
        for event in events:
            shipper.send(event)
        latest: Iteration = events[-1]
        env_steps = latest.env_steps
        figures = latest.metrics | latest.model_dump(exclude={"metrics"})
        reason = stopping.reached(stop, figures, latest.filling)
        saver.after(latest.iteration)
        watch.record(latest.env_steps, latest.metrics, runners)
        if watch.empty_iterations >= crashes.PATIENCE or (
            watch.empty_iterations and reason and not latest.env_steps
        ):
            return failures.explain_crashes(output.latest_lines(), _CRASHING)
        if reason or time.monotonic() - printed_at > _PROGRESS_EVERY_S:
            printed_at = time.monotonic()
            print(f"Iteration {latest.iteration}: {env_steps:,} env steps, {_standing(latest)}")
        if reason:
            return finished(reason)
    return Ended(state="stopped")


def _standing(latest: Iteration) -> str:
    if "return_mean" not in latest.metrics:
        return "no episode has finished yet"
    if not latest.is_zero_sum:
        return f"mean return {latest.metrics['return_mean']:.4g}"
    if WIN_RATE in latest.metrics:
        return f"win rate {latest.metrics[WIN_RATE]:.0%}"
    return "zero-sum, with no game against a fixed opponent"
