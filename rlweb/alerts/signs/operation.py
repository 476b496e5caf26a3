"""Checks that a run's latest job is working. The history that they get is that job's alone."""

import math
from datetime import timedelta

import numpy as np
from django.template.defaultfilters import pluralize
from django.utils import timezone

from rlweb.alerts.history import AXES, History, Module, Points
from rlweb.alerts.outcomes import Evidence, Outcome
from rlweb.runs.models import Job, Run, State
from rlweb.runs.selectors.runs import untracked_in
from rlweb.web import disk
from rlweb.web.templatetags.figures import duration, figure

EMPTY_ITERATIONS = 3
SILENT_AFTER = timedelta(minutes=1)
STALLED_AFTER_S = 120
STALLED_AT_FIRST_S = 600
STALLED_FACTOR = 5
PLATEAU_AFTER_S = 1800
PLATEAU_ITERATIONS = 50
GROWTH_MB = 500
GROWTH_FACTOR = 1.25

_MEMORY = {"memory_mb": "The main process", "env_runners/memory_mb": "The largest env runner"}


def no_episodes(run: Run, job: Job, history: History) -> Outcome | None:
    return Outcome(text=_no_episodes(run)) if run.has_episodes else None


def stalled(run: Run, job: Job, history: History) -> Outcome | None:
    if job.state != State.RUNNING:
        return None
    return Outcome(text=_silence(job) or _stall(run, job) or _no_samples(job, history))


def plateau(run: Run, job: Job, history: History) -> Outcome | None:
    text = _plateau(run) if job.state == State.RUNNING else None
    return None if text is None else Outcome(text=text)


def restarts(run: Run, job: Job, history: History) -> Outcome:
    return Outcome(text=_restarts(run))


def retried(run: Run, job: Job, history: History) -> Outcome | None:
    return Outcome(text=_retries(run, job)) if job.is_live else None


def memory(run: Run, job: Job, history: History) -> Outcome | None:
    found = [points for name in _MEMORY if (points := history.points(name))]
    outcomes = [Outcome(Evidence.of(points), _growth(history, points)) for points in found]
    return max(outcomes, key=lambda outcome: bool(outcome.text), default=None)


def low_disk(run: Run, job: Job, history: History) -> Outcome | None:
    return Outcome(text=disk.warning() or "") if job.is_live else None


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{pluralize(count)}"


def _no_episodes(run: Run) -> str:
    start = run.forked_from
    iterations = run.iteration - (start.iteration if start else 0)
    steps = run.env_steps - (start.env_steps if start else 0)
    if (
        run.episode_count
        or iterations < EMPTY_ITERATIONS
        or not steps
        or run.parsed_spec.is_offline
        or untracked_in(run)
    ):
        return ""
    return (
        f"No episode has finished in {iterations:,} iterations and {steps:,} env steps, so there "
        "is no return. Either episodes are that long, or the environment never ends one."
    )


def broken_loss(run: Run, job: Job, history: History) -> Outcome | None:
    outcomes = filter(None, map(_broken_loss, history.modules))
    return max(outcomes, key=lambda outcome: bool(outcome.text), default=None)


def _broken_loss(module: Module) -> Outcome | None:
    """Reports the first loss that is not finite, among the iterations that had an update.

    RLlib also gives NaN for an iteration in which the module had no update.
    """
    losses, counts = module.logged("total_loss"), module.logged("num_module_steps_trained")
    losses = losses.where(np.isin(losses.iterations, counts.iterations[counts.values > 0]))
    name, iterations, values = losses
    if not len(broken := np.flatnonzero(~np.isfinite(values))):
        return Outcome(Evidence.of(losses)) if losses else None
    first = broken[0]
    before = (
        f", after {figure(values[first - 1])} at iteration {iterations[first - 1]:,}"
        if first
        else ""
    )
    return Outcome(
        Evidence(name, float(values[first]), int(iterations[first])),
        f"{name} was {figure(values[first])} at iteration {iterations[first]:,}{before}.",
        "Look for rewards or observations that are huge or not finite, or fork an earlier "
        "checkpoint with a lower lr or with grad_clip.",
    )


def _silence(job: Job) -> str:
    quiet = timezone.now() - (job.heard_at or timezone.now())
    if quiet <= SILENT_AFTER:
        return ""
    return (
        f"The job has not reported for {duration(quiet.total_seconds())}. If only its link is "
        "down, it goes on training, and sends everything once the link is back."
    )


def _stall(run: Run, job: Job) -> str:
    if job.serving:  # Its iterations take as long as its clients like.
        return ""
    waited = (timezone.now() - (job.advanced_at or timezone.now())).total_seconds()
    usual = run.wall_time / run.iteration if run.iteration else 0
    if waited < (max(STALLED_AFTER_S, STALLED_FACTOR * usual) if usual else STALLED_AT_FIRST_S):
        return ""
    so_far = f"Until then one took {figure(usual)} s." if usual else "None has yet."
    script = " Or its script may be busy with something else." if job.parent_id else ""
    return (
        f"No iteration has ended for {duration(waited)}. {so_far} The environment may hang, or an "
        f"evaluation may be waiting for an episode that never ends.{script}"
    )


def _no_samples(job: Job, history: History) -> str:
    """Reports a long time in which iterations end and nothing is sampled.

    IMPALA's iterations go by the clock, so its first few are often empty.
    """
    steps, seconds = (history.points(axis).values for axis in AXES)
    # The wall times of the iterations since the count of env steps last rose.
    times = seconds[steps == steps[-1]] if len(steps) else []
    if job.serving or len(times) <= EMPTY_ITERATIONS or times[-1] - times[0] < STALLED_AFTER_S:
        return ""
    return (
        f"Nothing has been sampled for {duration(times[-1] - times[0])}, though iterations go "
        "by. If the environment is slow, raise env_runners.sample_timeout_s."
    )


def _plateau(run: Run) -> str | None:
    """Returns None for a run that is too short to tell, or that may have rivals."""
    means = [mean for mean in run.sparkline if mean is not None]
    half = len(means) // 2
    is_long = run.wall_time >= PLATEAU_AFTER_S and half * run.sparkline_stride >= PLATEAU_ITERATIONS
    has_rivals = run.parsed_spec.is_multi_agent
    if not is_long or not half or has_rivals:
        return None  # Among rivals, the sum of the returns need not rise.
    if max(means[half:]) > max(means[:half]):
        return ""
    return (
        f"The mean return has not risen in the last {(len(means) - half) * run.sparkline_stride:,} "
        f"iterations. It had reached {figure(max(means[:half]))} before them, and is now "
        f"{figure(means[-1])}."
    )


def _restarts(run: Run) -> str:
    sentences = []
    if run.runner_restarts:
        times = _counted(run.runner_restarts, "time")
        sentences.append(f"RLlib has restarted env runners {times}.")
    if run.episodes_lost:
        episodes = _counted(run.episodes_lost, "episode")
        sentences.append(f"Lost with a runner, and not in the ledger: {episodes}.")
    return " ".join([*sentences, "The log says why they crashed."]) if sentences else ""


def _retries(run: Run, job: Job) -> str:
    dead = [earlier for earlier in run.training_jobs if earlier.state == State.FAILED]
    if not (job.retry and dead):
        return ""
    allowed = run.parsed_spec.checkpoints.retries
    return f"The run's job died, and this is retry {job.retry} of {allowed}. {dead[-1].reason}"


def _growth(history: History, points: Points) -> str:
    """Reports memory whose median rises from quarter to quarter, after the first tenth."""
    name, *columns = points
    iterations, megabytes = (column[math.ceil(len(column) / 10) :] for column in columns)
    if len(megabytes) < 12:
        return ""
    medians = [float(np.median(quarter)) for quarter in np.array_split(megabytes, 4)]
    grown = medians[-1] - medians[0]
    is_steady = min(np.diff(medians)) > grown / 10
    if not is_steady or grown < GROWTH_MB or medians[-1] < GROWTH_FACTOR * medians[0]:
        return ""
    has_buffer = name == "memory_mb" and history.number("training.replay_buffer_config.capacity")
    cause = (
        "A replay buffer does so until it is full." if has_buffer else "Something may be leaking."
    )
    return (
        f"{_MEMORY[name]} keeps taking more memory: {megabytes[0]:,.0f} MB at iteration "
        f"{iterations[0]:,}, and {megabytes[-1]:,.0f} MB at {iterations[-1]:,}. {cause}"
    )
