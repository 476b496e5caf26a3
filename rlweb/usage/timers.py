"""Estimates the shares of a run that rlweb has not measured, from RLlib's own timers.

Each timer is a moving average of one call, so it counts only together with how often that is made.
"""

from collections import defaultdict

import numpy as np

from rlweb.metrics.selectors import excerpt_of
from rlweb.runs.models import Run
from rlweb.usage.settings import Settings
from rlweb.usage.shares import Split, in_turn, side_by_side

_LEARNER = "learners/__all_modules__"
_METRICS = {
    "iteration": "time_this_iter_s",
    "calls": "num_training_step_calls_per_iteration",
    "sampled": "env_runners/num_env_steps_sampled",
    "runners": "fault_tolerance/num_healthy_workers",
    "step": "timers/training_step",
    "sampling": "timers/env_runner_sampling_timer",
    "update": "timers/learner_update_timer",
    "sync": "timers/synch_weights",
    "add": "timers/replay_buffer_add_data_timer",
    "draw": "timers/replay_buffer_sampling_timer",
    "priorities": "timers/replay_buffer_update_prios_timer",
    "offline": "timers/offline_sampling_timer",
    "evaluation": "timers/evaluation_iteration",
    "sample": "env_runners/sample",
    "between_samples": "env_runners/time_between_sampling",
    "env_step": "env_runners/env_step_timer",
    "inference": "env_runners/rlmodule_inference_timer",
    "thread_busy": f"{_LEARNER}/learner_thread_update_timer",
    "thread_idle": f"{_LEARNER}/learner_thread_in_queue_wait_timer",
}
_OLD_PARTS = {
    "sampling": ("sample",),
    "learning": ("learn", "grad", "load"),
    "replay": ("replay",),
    "waiting": ("synch_weights", "update"),
}
"""The old API stack has each as `timers/NAME_time_ms`, and had it under `info/` until 2020."""
_OLD_SAMPLER = {
    "stepping": ("env_wait", "env_render"),
    "inference": ("inference",),
    "other_sampling": ("processing", "raw_obs_processing", "action_processing"),
}
_OLD_PERF = "sampler_perf/"
_OLD_STEP = "timers/training_iteration_time_ms"
_OLD_EVALUATION = "timers/evaluation_iteration_time_ms"
_OLD_QUEUE = "info/learner_queue/size_count"

Means = defaultdict[str, float]
"""By metric, the mean of its values. One that the run lacks is 0."""


def estimate(run: Run, settings: Settings) -> Split | None:
    names = [*_METRICS.values(), _OLD_STEP, _OLD_EVALUATION, _OLD_QUEUE]
    names += [name for parts in _OLD_PARTS.values() for name in _old_timers(parts)]
    names += [name for parts in _OLD_SAMPLER.values() for name in _old_sampler_timers(parts)]
    names += [f"env_runners/{name}" for name in names if name.startswith(_OLD_PERF)]
    means: Means = defaultdict(float)
    for name, (_, values) in excerpt_of(run, names).items():
        if len(values := values[np.isfinite(values) & (values >= 0) & (values < 1e15)]):
            means[name.replace(f"env_runners/{_OLD_PERF}", _OLD_PERF)] = float(values.mean())
    timers = defaultdict(float, {key: means[name] for key, name in _METRICS.items()})
    evaluating = timers["evaluation"] or means[_OLD_EVALUATION] / 1000
    evaluation = _evaluation_share(evaluating, timers["iteration"], settings)
    if timers["thread_busy"] or settings.spec.is_asynchronous or means[_OLD_QUEUE]:
        return _asynchronous(timers, settings, evaluation)
    seconds = _current(timers, settings) if timers["step"] else _old(means)
    if not (total := sum(seconds.values())):
        return None
    parts = {activity: (1 - evaluation) * part / total for activity, part in seconds.items()}
    return Split(in_turn(parts | {"evaluation": evaluation}))


def _evaluation_share(evaluating: float, iteration: float, settings: Settings) -> float:
    if not iteration or settings["evaluation.evaluation_parallel_to_training"]:
        return 0
    return min(evaluating / settings.number("evaluation.evaluation_interval", 1) / iteration, 1)


def _current(timers: Means, settings: Settings) -> dict[str, float]:
    """Returns the seconds of each activity in one training step."""
    if not (timers["sampling"] or timers["update"]):
        return {}
    samples, updates = _rhythm(timers, settings)
    seconds = _sampling(samples * timers["sampling"], timers, settings)
    # RLlib's runners take one sample each for a batch, unless they give whole episodes.
    if timers["runners"] and 0 < timers["sampling"] - timers["sample"] < timers["sample"] / 2:
        waiting = samples * (timers["sampling"] - timers["sample"])
        seconds["waiting"] = min(waiting, seconds["other_sampling"])
        seconds["other_sampling"] -= seconds["waiting"]
    seconds["learning"] = updates * timers["update"]
    seconds["replay"] = samples * timers["add"] + updates * (timers["draw"] + timers["priorities"])
    seconds["waiting" if timers["runners"] else "other"] += timers["sync"]
    seconds["waiting"] += timers["offline"]
    if not timers["add"]:  # With a replay buffer, the average step is still mostly the warm-up's.
        seconds["other"] += max(timers["step"] - sum(seconds.values()), 0)
    return seconds


def _rhythm(timers: Means, settings: Settings) -> tuple[float, float]:
    """Returns how often one training step samples, and how often it updates."""
    intensity = settings.number("training.training_intensity", 0)
    batch = settings.number("training.train_batch_size_per_learner", 0)
    if not (timers["add"] and intensity and batch):
        return 1, 1
    sampled = timers["sampled"] / (timers["calls"] or 1)
    fragment = settings.number("env_runners.rollout_fragment_length", sampled)
    samples = _vector_steps(timers, settings) / fragment if fragment else 1
    return max(round(samples), 1), max(round(sampled * intensity / batch), 1)


def _vector_steps(timers: Means, settings: Settings) -> float:
    """Returns how often each runner steps its environments in one training step."""
    envs = settings.number("env_runners.num_envs_per_env_runner", 1) * (timers["runners"] or 1)
    return timers["sampled"] / (timers["calls"] or 1) / envs


def _sampling(total: float, timers: Means, settings: Settings, steps: float = 0) -> Means:
    steps = steps or _vector_steps(timers, settings)
    per_step = timers["env_step"] + timers["inference"]
    steps = min(steps, total / per_step) if per_step else 0
    stepping, inference = steps * timers["env_step"], steps * timers["inference"]
    rest = max(total - stepping - inference, 0)
    return defaultdict(float, stepping=stepping, inference=inference, other_sampling=rest)


def _asynchronous(timers: Means, settings: Settings, evaluation: float) -> Split | None:
    """The old API stack's timers do not say how long its runners wait."""
    if not (timers["sample"] and timers["thread_busy"]):
        return None
    fragment = settings.number("env_runners.rollout_fragment_length", 50)
    seconds = _sampling(timers["sample"], timers, settings, fragment)
    cycle = timers["sample"] + timers["between_samples"]
    learning = timers["thread_busy"] / (timers["thread_busy"] + timers["thread_idle"])
    return side_by_side(
        {name: part / cycle for name, part in seconds.items()}, learning, evaluation
    )


def _old(means: Means) -> dict[str, float]:
    parts = {
        part: sum(means[name] for name in _old_timers(timers))
        for part, timers in _OLD_PARTS.items()
    }
    per_step = {
        activity: sum(means[name] for name in _old_sampler_timers(timers))
        for activity, timers in _OLD_SAMPLER.items()
    }
    sampling, one_step = parts.pop("sampling"), sum(per_step.values())
    untimed = max(means[_OLD_STEP] - sampling - sum(parts.values()), 0)
    if not sampling and one_step and parts["learning"]:  # Some releases do not time it.
        sampling, untimed = untimed, 0
    if not (sampling or (parts["learning"] and untimed)) or not (parts["learning"] or untimed):
        return {}  # One side alone would seem to take all of the time.
    if one_step:
        parts |= {activity: sampling * part / one_step for activity, part in per_step.items()}
    else:
        parts["other_sampling"] = sampling
    return parts | {"other": untimed}


def _old_timers(names: tuple[str, ...]) -> list[str]:
    return [f"{group}/{name}_time_ms" for group in ("timers", "info") for name in names]


def _old_sampler_timers(names: tuple[str, ...]) -> list[str]:
    return [f"{_OLD_PERF}mean_{name}_ms" for name in names]
