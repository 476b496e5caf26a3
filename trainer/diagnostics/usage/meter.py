"""Gathers the readings of a job's processes into `Usage` events, and never waits for one."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.actor import ActorHandle
from ray.exceptions import RayError, RayTaskError
from ray.rllib.algorithms import Algorithm

from trainer import ray_internals
from trainer.diagnostics.usage import activities
from trainer.diagnostics.usage.processes import Reading, read
from trainer.report.events import ActorUsage, Usage
from trainer.spec.building.bundles import POLICY_SERVER

EVERY_S = 5.0
"""The usual time between readings. In a job's first seconds they come sooner."""
COST = 0.002
"""Readings become rarer if they would take more than this share of the time."""
_LONGEST_GAP_S = 30.0
_MAIN = "main process"
_ACTIVITIES = {"env runner": activities.of_runner, "learner": activities.of_learner}

_log = logging.getLogger(__name__)


class UsageMeter:
    """Follows one job. It does not hold the Algorithm, which a script may let go of.

    Actors are asked at the end of an iteration, and their answers are picked up at the end of a
    later one. The main process's reading is held back as long, so that all cover the same time.
    """

    def __init__(self, server: ActorHandle | None = None) -> None:
        """An external run has a `server`."""
        self._server = server
        self._actors = {_MAIN: ActorTotals()}
        self._asked: dict[Any, str] = {}
        self._held: Reading | None = None
        self._spent = defaultdict[str, float](float)
        self._so_far: activities.Seconds = {}
        self._began = self._ended = self._due = 0.0
        self._news: list[Usage] = []
        self._has_failed = False

    @contextmanager
    def iteration(self, algorithm: Algorithm) -> Iterator[None]:
        """Encloses an iteration. The fast path must be installed before the first."""
        self._safely(self._begin, algorithm)
        try:
            yield
        finally:
            self._safely(self._add_iteration, algorithm)
        self._safely(self._take_readings, algorithm)

    def news(self) -> list[Usage]:
        news, self._news = self._news, []
        return news

    def _safely(self, work: Callable[[Algorithm], None], algorithm: Algorithm) -> None:
        if self._has_failed:
            return
        try:
            work(algorithm)
        except Exception:  # An Algorithm of the user's own may lack anything, and must train on.
            self._has_failed = True
            _log.exception("rlweb cannot measure where this run's time goes.")

    def _begin(self, algorithm: Algorithm) -> None:
        before, self._so_far = self._so_far, _totals_of(algorithm)
        if not self._began:
            self._ask(algorithm)
            self._collect()
            self._began = time.perf_counter()
        elif self._so_far:  # A script may evaluate between iterations.
            evaluation = self._so_far["evaluation"] - before["evaluation"]
            self._spent["evaluation"] += evaluation
            self._spent["between"] += time.perf_counter() - self._ended - evaluation

    def _add_iteration(self, algorithm: Algorithm) -> None:
        before, self._so_far = self._so_far, _totals_of(algorithm)
        for activity, seconds in self._so_far.items():
            self._spent[activity] += seconds - before.get(activity, 0)
        self._ended = time.perf_counter()

    def _take_readings(self, algorithm: Algorithm) -> None:
        has_news = self._collect()
        if self._ended >= self._due:
            began = time.thread_time()
            self._ask(algorithm)
            if not self._asked:
                has_news = self._collect()
            slowest = max(totals.cost for totals in self._actors.values())
            affordable = (time.thread_time() - began + slowest) / COST
            usual = min((self._ended - self._began) / 2, EVERY_S)
            self._due = self._ended + min(max(usual, affordable), _LONGEST_GAP_S)
        if has_news and self._actors[_MAIN].seconds:
            actors = [totals.usage(role) for role, totals in self._actors.items()]
            is_asynchronous = activities.is_asynchronous(algorithm)
            self._news = [Usage(actors=actors, is_asynchronous=is_asynchronous)]

    def _ask(self, algorithm: Algorithm) -> None:
        self._held = read(self._spent, dict)
        waiting = set(self._asked.values())
        for kind, actors in ray_internals.remote_actors(algorithm).items():
            of_kind = _ACTIVITIES.get(kind) if self._so_far else None
            for number, actor in enumerate(actors, start=1):
                self._ask_one(f"{kind} {number}", actor, of_kind, waiting)
        if self._server:
            self._ask_one(POLICY_SERVER, self._server, None, waiting)

    def _ask_one(self, role: str, actor: ActorHandle, of_kind: Any, waiting: set[str]) -> None:
        self._actors.setdefault(role, ActorTotals())
        if role not in waiting:
            # RLlib's `apply` would end the actor if the reading raised an error.
            self._asked[actor.__ray_call__.remote(read, of_kind)] = role

    def _collect(self) -> bool:
        """Takes in the readings that have come, and returns whether there were any."""
        held, self._held = self._held, None
        if held:
            self._actors[_MAIN].add(held)
        ready = []
        if self._asked:
            ready, _ = ray.wait(list(self._asked), num_returns=len(self._asked), timeout=0)
        for answer in ready:
            totals = self._actors[self._asked.pop(answer)]
            try:
                totals.add(ray.get(answer))
            except RayTaskError:  # The reading itself has failed, and would do so again.
                raise
            except RayError:
                totals.is_up = False
        return bool(held or ready)


def _totals_of(algorithm: Algorithm) -> activities.Seconds:
    """The old API stack has other parts, so its shares come from RLlib's timers."""
    is_current = algorithm.config.enable_env_runner_and_connector_v2
    return activities.of_main_process(algorithm) if is_current else {}


class ActorTotals:
    """Adds up one actor's use. If it restarts, its counters begin again, and these go on."""

    def __init__(self) -> None:
        self.seconds = self.cost = 0.0
        self.is_up = False
        self._latest: Reading | None = None
        self._spent = defaultdict[str, float](float)
        self._cpu_seconds = self._cpus_now = self._gpu_busy = self._peak_mb = self._starved = 0.0
        self._gpus_now: float | None = None
        self._gpu_samples = self._restarts = 0

    def add(self, reading: Reading) -> None:
        before, self._latest, self.is_up = self._latest, reading, True
        self._peak_mb = max(self._peak_mb, reading.memory_mb)
        if before is None:
            return
        if (before.node, before.pid) != (reading.node, reading.pid):
            self._restarts += 1
            return
        self.cost = reading.cost  # A first reading also sets things up.
        seconds = reading.clock - before.clock
        self.seconds += seconds
        for activity, total in reading.spent.items():
            self._spent[activity] += total - before.spent.get(activity, 0)
        cpu_seconds = max(reading.cpu_seconds - before.cpu_seconds, 0)
        self._cpu_seconds += cpu_seconds
        self._cpus_now = cpu_seconds / seconds
        self._starved += min(max((reading.starved or 0) - (before.starved or 0), 0), seconds)
        if reading.gpu and reading.gpu != before.gpu:
            busy = reading.gpu.busy - (before.gpu.busy if before.gpu else 0)
            samples = reading.gpu.samples - (before.gpu.samples if before.gpu else 0)
            self._gpu_busy, self._gpu_samples = self._gpu_busy + busy, self._gpu_samples + samples
            self._gpus_now = busy / samples

    def usage(self, role: str) -> ActorUsage:
        if self._latest is None or not self.seconds:
            return ActorUsage(role=role, is_up=self.is_up)
        gpu = self._latest.gpu
        return ActorUsage(
            role=role,
            node=self._latest.node,
            is_up=self.is_up,
            restarts=self._restarts,
            seconds=self.seconds,
            spent={activity: max(seconds, 0) for activity, seconds in self._spent.items()},
            cpus=self._cpu_seconds / self.seconds,
            cpus_now=self._cpus_now,
            starved=None if self._latest.starved is None else self._starved / self.seconds,
            memory_mb=self._latest.memory_mb,
            peak_memory_mb=self._peak_mb,
            gpus=self._gpu_busy / self._gpu_samples if self._gpu_samples else None,
            gpus_now=self._gpus_now,
            gpu_memory_mb=gpu.memory_mb if gpu else None,
            is_gpu_shared=bool(gpu and gpu.is_shared),
        )
