"""The driver's side of a training job: iterations, checkpoints, and when to end."""

import math
import time
from typing import Any

import ray

from trainer.job import crashes, failures, output
from trainer.job.attending import Attendant
from trainer.job.calls import awaited, look, relay
from trainer.job.main_process import MainProcess
from trainer.job.placement import placed
from trainer.job.policy_server import PolicyServer
from trainer.report.events import Assignment, Ended, Iteration
from trainer.report.shipper import Shipper
from trainer.spec import stopping
from trainer.spec.model import Spec

_PROGRESS_EVERY_S = 5
_CRASHING = "The env runners keep crashing, and nothing is sampled."
_RELAY_S = 2
"""For what an actor has printed to reach the driver."""


def train(assignment: Assignment, shipper: Shipper) -> Ended:
    spec = Spec(assignment.spec)
    beside = PolicyServer if spec.is_external else None
    with placed(MainProcess, assignment, shipper, beside) as (actors, nodes):
        main_process, server = actors if beside else (actors, None)
        seen = server and server.look.remote(assignment)
        checkpoint = look(main_process, assignment, shipper)
        if server:
            awaited(seen, stop_on=shipper)  # It has its bundle before a learner can take it.
        built = main_process.build.remote(nodes, checkpoint, server)
        del checkpoint
        try:
            shipper.send(awaited(built, stop_on=shipper, watch_log=_fails_on_own_errors(spec)))
        except IndexError as error:
            # All that RLlib raises when no remote runner could be built. The cause is in the log.
            if "in get_spaces" not in str(error):
                raise
            time.sleep(_RELAY_S)
            return failures.explain_crashes(output.latest_lines(), "No env runner could be built.")
        for module, (pk, source) in assignment.borrowed.items():
            awaited(main_process.borrow.remote(module, shipper.fetch_checkpoint(pk)))
            print(f"{module} has the weights of {source} in checkpoint {pk}.")
        if assignment.start_iteration is not None:
            print(f"Carrying on from the checkpoint of iteration {assignment.start_iteration}.")
        saver = Saver(main_process, spec, shipper)
        ended = _iterate(main_process, assignment, shipper, saver, server)
        saver.save_if_behind()
        return ended


class Saver:
    def __init__(self, main_process: Any, spec: Spec, shipper: Shipper) -> None:
        self._main_process, self._shipper, self._policy = main_process, shipper, spec.checkpoints
        self._saved_at = time.monotonic()
        self._last_event = 0
        self._is_behind = self._is_due = False

    @property
    def is_asked(self) -> bool:
        shipper = self._shipper
        return shipper.has_stored(self._last_event) and "checkpoint" in shipper.commands

    def after(self, iteration: int) -> None:
        self._is_behind = True
        self._is_due |= self._policy.is_due(iteration, time.monotonic() - self._saved_at)
        # While the server is away, more of them would only fill this node's disk.
        if not self._shipper.has_stored(self._last_event):
            return
        if self._is_due or "checkpoint" in self._shipper.commands:
            try:
                self.save_if_behind()
            except OSError as error:
                self._saved_at, self._is_due = time.monotonic(), False
                print(f"No checkpoint could be written on this node. Training goes on. {error!r}")

    def save_if_behind(self) -> None:
        if self._is_behind:
            saving = self._main_process.save.remote(was_asked_for=self.is_asked)
            self._last_event = relay(saving, self._shipper)
            self._saved_at, self._is_behind, self._is_due = time.monotonic(), False, False


def _fails_on_own_errors(spec: Spec) -> bool:
    """RLlib would restart a remote runner that the user's code crashes, and hide the error."""
    forgiven = ("ignore_env_runner_failures", "restart_failed_sub_environments")
    return bool(spec.code.package) and not any(spec.get(f"fault_tolerance.{n}") for n in forgiven)


def _iterate(
    main_process: Any, assignment: Assignment, shipper: Shipper, saver: Saver, server: Any
) -> Ended:
    spec, watch = Spec(assignment.spec), crashes.CrashWatch()
    stop, strict = spec.stop, _fails_on_own_errors(spec)
    runners = sum(bundle["role"].startswith("env runner") for bundle in assignment.bundles)
    printed_at = -math.inf
    attendant = server and Attendant(server, shipper)
    iteration = assignment.start_iteration or 0
    seconds = ray.get(main_process.wall_time.remote()) if server else 0
    deadline = time.monotonic() + stop.get("seconds", math.inf) - seconds

    def attend() -> None:
        """An iteration that waits for clients is cut short whenever the job has more to do."""
        if attendant:
            is_over = shipper.stop_requested.is_set() or time.monotonic() > deadline
            attendant.attend(iteration + 1, interrupt=is_over or saver.is_asked)

    attend()
    while not shipper.stop_requested.is_set():
        try:
            events = awaited(main_process.train.remote(), watch_log=strict, meanwhile=attend)
        except ValueError as error:
            if not crashes.has_no_runner(error):
                raise
            return failures.explain_crashes(output.latest_lines(), _CRASHING)
        iteration += 1
        if attendant:
            attendant.attend(iteration)
        for event in events:
            shipper.send(event)
        latest: Iteration = events[-1]
        reason = stopping.reached(stop, latest.metrics | latest.model_dump(exclude={"metrics"}))
        saver.after(latest.iteration)
        watch.see(latest.env_steps, latest.metrics, runners)
        if watch.barren >= crashes.PATIENCE or (watch.barren and reason and not latest.env_steps):
            return failures.explain_crashes(output.latest_lines(), _CRASHING)
        if reason or time.monotonic() - printed_at > _PROGRESS_EVERY_S:
            printed_at = time.monotonic()
            mean = latest.metrics.get("return_mean")
            so_far = "no episode has finished yet" if mean is None else f"mean return {mean:.4g}"
            print(f"Iteration {latest.iteration}: {latest.env_steps:,} env steps, {so_far}")
        if reason:
            return Ended(state="finished", reason=reason)
    return Ended(state="stopped")
