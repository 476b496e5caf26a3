"""Says how many seconds an env runner, a learner or the main process has spent on each activity.

Each starts to time an object when it is first asked about it, so an actor that has restarted needs
no other care. None replaces a method that the fast path would then step aside for.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.impala import IMPALA
from ray.rllib.algorithms.impala.impala_learner import IMPALALearner
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils import metrics as names
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from trainer import ray_internals
from trainer.diagnostics.usage.stopwatches import Stopwatch, add_up
from trainer.external.runner import ExternalRunner
from trainer.fast import sampling
from trainer.fast.replay.loop import loop_of

Seconds = dict[str, float]
Timed = TypeVar("Timed")

_RUNNER_TIMERS = {
    names.ENV_STEP_TIMER: "stepping",
    names.ENV_RESET_TIMER: "stepping",
    names.RLMODULE_INFERENCE_TIMER: "inference",
}
_REPLAY_TIMERS = (
    names.REPLAY_BUFFER_ADD_DATA_TIMER,
    names.REPLAY_BUFFER_SAMPLE_TIMER,
    names.REPLAY_BUFFER_UPDATE_PRIOS_TIMER,
)


def _once(start: Callable[[Any], Timed]) -> Callable[[Any], Timed]:
    """Calls `start` once for each object, and does not keep the object alive."""
    started: WeakKeyDictionary[Any, Timed] = WeakKeyDictionary()

    @wraps(start)
    def find_or_start(owner: Any) -> Timed:
        if owner not in started:
            started[owner] = start(owner)
        return started[owner]

    return find_or_start


def of_runner(runner: EnvRunner) -> Seconds:
    samples, by_rllib = _time_runner(runner)
    if isinstance(runner, ExternalRunner):
        return {"waiting": samples.seconds}
    spent = by_rllib.copy()
    for timer, seconds in sampling.seconds_by_timer(runner).items():
        spent[_RUNNER_TIMERS[timer]] += seconds
    return {**spent, "other_sampling": samples.seconds - sum(spent.values())}


@_once
def _time_runner(runner: EnvRunner) -> tuple[Stopwatch, defaultdict[str, float]]:
    samples, totals = Stopwatch(), defaultdict[str, float](float)
    samples.time(runner, "sample")
    has_timers = isinstance(runner, SingleAgentEnvRunner | MultiAgentEnvRunner)
    if has_timers and not isinstance(runner, ExternalRunner):
        logger = runner.metrics
        for timer, activity in _RUNNER_TIMERS.items():
            # The fast path's `log_time` would give a stand-in for the timer.
            add_up(type(logger).log_time(logger, timer), totals, activity)
    return samples, totals


def of_learner(learner: Learner) -> Seconds:
    """Returns nothing if the main process waits for each update, and so can time it as a whole."""
    return {"learning": _time_learner(learner).seconds} if _times_itself(learner) else {}


def _times_itself(learner: Learner) -> bool:
    return isinstance(learner, IMPALALearner) or learner.config.is_offline


@_once
def _time_learner(learner: Learner) -> Stopwatch:
    learning = Stopwatch()
    if isinstance(learner, IMPALALearner):
        ray_internals.wrap_thread_updates(learner, learning.timing)
        learning.time(learner, ray_internals.BUILD_BATCH)
    else:  # The rest of an offline update is the wait for Ray Data.
        learning.time(learner, ray_internals.GRADIENT_STEP)
    return learning


def of_main_process(algorithm: Algorithm) -> Seconds:
    """Includes its own env runner and learner. `waiting` is all the time spent on remote calls."""
    spent = defaultdict[str, float](float)
    training, evaluation, either = _time_iterations(algorithm)
    # Evaluation that runs in parallel counts only where it outlasts training.
    spent["evaluation"] = min(either.seconds - training.seconds, evaluation.seconds)
    if group := algorithm.env_runner_group:
        if not group.num_remote_workers():
            spent.update(of_runner(group.local_env_runner))
        if group.num_remote_workers() or algorithm.config.num_learners:
            spent["waiting"] += _time_remote_calls(group).seconds
    if algorithm.local_replay_buffer is not None:
        spent.update(_time_replay(algorithm.metrics))
    if loop := loop_of(algorithm):
        spent["learning"] += loop.seconds[names.LEARNER_UPDATE_TIMER]
        spent["replay"] += sum(loop.seconds[timer] for timer in _REPLAY_TIMERS)
    if algorithm.learner_group is not None and (not loop or loop.reason):
        for activity, seconds in _of_updates(algorithm).items():
            spent[activity] += seconds
    return spent


def _of_updates(algorithm: Algorithm) -> Seconds:
    group = algorithm.learner_group
    updating = _time_updates(group).seconds
    if not (is_asynchronous(algorithm) or algorithm.config.is_offline):
        return {"learning": updating}
    learner = ray_internals.local_learner(group)
    learning = of_learner(learner).get("learning", 0.0) if learner else 0.0
    return {"learning": learning, "waiting": updating - learning}


def is_asynchronous(algorithm: Algorithm) -> bool:
    return isinstance(algorithm, IMPALA)


@_once
def _time_iterations(algorithm: Algorithm) -> tuple[Stopwatch, Stopwatch, Stopwatch]:
    training, evaluation, either = Stopwatch(), Stopwatch(), Stopwatch()
    evaluating = ("evaluate", "evaluate_offline")
    training.time(algorithm, ray_internals.TRAINING_ITERATION)
    evaluation.time(algorithm, *evaluating)
    either.time(algorithm, ray_internals.TRAINING_ITERATION, *evaluating)
    return training, evaluation, either


@_once
def _time_updates(group: LearnerGroup) -> Stopwatch:
    updates = Stopwatch()
    updates.time(group, "update")
    return updates


@_once
def _time_remote_calls(group: EnvRunnerGroup) -> Stopwatch:
    calls = Stopwatch()
    calls.time(group, "sync_weights")
    if group.num_remote_workers():
        calls.time(
            group,
            *("foreach_env_runner", "foreach_env_runner_async_fetch_ready"),
            *("sync_env_runner_states", "probe_unhealthy_env_runners"),
        )
    return calls


@_once
def _time_replay(logger: MetricsLogger) -> Seconds:
    """The timers are made as they are first used, and again when a checkpoint is restored."""
    totals, log_time = defaultdict[str, float](float), logger.log_time
    keys = [(names.TIMERS, timer) for timer in _REPLAY_TIMERS]

    def log_and_add_up(key: Any, **options: Any) -> Any:
        timer = log_time(key, **options)
        if key in keys:
            add_up(timer, totals, "replay")
        return timer

    logger.log_time = log_and_add_up
    return totals
