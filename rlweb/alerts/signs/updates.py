"""Checks how far each update moves a module, and how old its samples are."""

import math

import numpy as np

from rlweb.alerts.fixes import RATES, Fix, lower_rates, rates_of, training_changes
from rlweb.alerts.history import Module, Points
from rlweb.alerts.outcomes import Evidence, Outcome
from rlweb.alerts.progress import Progress
from rlweb.alerts.signs.policy import LEAST_ENTROPY, MOST_DORMANT
from rlweb.web.templatetags.figures import figure
from trainer.spec.blocks import learner_queue

LARGEST_KL = 0.2
RUINOUS_KL = 1
"""One such update can be enough. The policy is then so certain that later ones hardly move it."""
SMALLEST_KL = 1e-6
LARGEST_STEP = 0.1
LARGEST_STEP_OF_EPOCHS = 2
"""An update of PPO's is many gradient steps."""
SMALLEST_STEP = 2e-5
SMALLEST_STEP_OF_EPOCHS = 4e-4
LONGEST_LAG = 100
USUAL_RATE = 0.0003
CALM_UPDATES = 10
"""So many sound ones outweigh a large one, where the returns cannot tell whether it did harm."""


def _kl_of(module: Module) -> Points:
    if measured := module.measured("kl").known():
        return measured
    logged = module.logged("mean_kl_loss", "kl").known()
    return logged.where(logged.values != 0)  # RLlib logs 0 unless it is part of the loss.


def too_large(module: Module, progress: Progress) -> Outcome | None:
    kl, steps = _kl_of(module), module.measured("relative_step").known()
    if module.history.spec.is_offline or not (kl or steps):
        return None
    history = module.history
    has_epochs = not history.steps_once_per_batch or (module.setting("num_epochs") or 1) > 1
    largest_step = LARGEST_STEP_OF_EPOCHS if has_epochs or history.spec.is_custom else LARGEST_STEP
    usual_kl = module.since_change(kl, *RATES, "clip_param").latest()
    if usual_kl > LARGEST_KL:
        evidence = Evidence.of(kl, usual_kl, sound_min=0, sound_max=LARGEST_KL)
        text = f"Each update moves the policy by a KL of {figure(usual_kl)}. About 0.02 is usual."
        if (clipped := module.measured("clipped_share").latest()) > 0:
            text += f" It leaves {clipped:.0%} of the probability ratios beyond the clip."
    elif len(kl.values) > 1 and _may_have_done_harm(kl, RUINOUS_KL, module, progress):
        evidence = _at_peak(kl, LARGEST_KL)
        text = (
            f"An update in iteration {evidence.iteration:,} moved the policy by a KL of "
            f"{figure(evidence.value)}, where about 0.02 is usual. The returns do not show that "
            "the run has recovered."
        )
    elif _may_have_done_harm(steps, largest_step, module, progress):
        evidence = _at_peak(steps, largest_step)
        text = (
            f"One update in iteration {evidence.iteration:,} changed the weights by "
            f"{evidence.value:.0%} of their norm. Under {largest_step / 10:.0%} is usual."
        )
    else:
        points, limit = (kl, LARGEST_KL) if kl else (steps, largest_step)
        evidence = Evidence.of(points, points.latest(), sound_min=0, sound_max=limit)
        return Outcome(evidence, is_early=math.isnan(points.latest()))
    values = lower_rates(module)
    for name, most, usual in (("num_epochs", 10, 10), ("clip_param", 0.5, 0.2)):
        if not history.steps_once_per_batch and (module.setting(name) or 0) > most:
            values[name] = usual
    return Outcome(evidence, text, "Take smaller steps.", Fix(training_changes(module, **values)))


def _may_have_done_harm(sizes: Points, limit: float, module: Module, progress: Progress) -> bool:
    """Returns whether an update was beyond the limit, and nothing shows a recovery since."""
    if not (sizes.values > limit).any() or progress.is_good:
        return False
    if progress.random_play or progress.is_poor or (sizes.values[-CALM_UPDATES:] > limit).any():
        return True
    entropy, dormant = (module.measured(f"{x}_share").latest() for x in ("entropy", "dormant"))
    return entropy < LEAST_ENTROPY or dormant > MOST_DORMANT


def _at_peak(points: Points, sound_max: float) -> Evidence:
    peak = points.values.argmax()
    value, iteration = float(points.values[peak]), int(points.iterations[peak])
    return Evidence(points.metric, value, iteration, 0, sound_max)


def too_small(module: Module, progress: Progress) -> Outcome | None:
    """Goes by the largest of all updates, since a schedule may rightly end at 0."""
    steps, kl = module.measured("relative_step").known(), _kl_of(module)
    is_one_step = module.history.steps_once_per_batch
    if not steps and (is_one_step or not kl):
        return None
    points, limit = (steps, SMALLEST_STEP) if steps else (kl, SMALLEST_KL)
    if steps and not is_one_step:
        limit = SMALLEST_STEP_OF_EPOCHS
    if not (points := module.since_change(points, *RATES, "grad_clip")):
        return Outcome(is_early=True)
    largest = float(points.values.max())
    evidence = Evidence.of(points, largest, sound_min=limit)
    if largest >= limit or progress.is_good:
        return Outcome(evidence)
    if len(points.values) < 5 or _is_warming_up(module):
        return Outcome(evidence, is_early=True)
    is_all = len(points.values) == len((steps or kl).values)
    since = "" if is_all else f" since iteration {points.iterations[0]:,}"
    if steps:
        text = f"No update{since} has changed the weights by more than {largest:.1e} of their norm."
    else:
        text = f"No update{since} has moved the policy by a KL of more than {largest:.1e}."
    values = {name: USUAL_RATE for name, rate in rates_of(module).items() if rate < USUAL_RATE / 10}
    advice = "Raise the learning rate."
    clip = module.setting("grad_clip")
    if clip and clip < 0.01:
        values["grad_clip"], advice = 0.5, f"Raise grad_clip, which is {clip:g}."
    elif not values:
        return Outcome(evidence, text, "See that the loss reaches the weights, and the optimizer.")
    return Outcome(evidence, text, advice, Fix(training_changes(module, **values), "latest"))


def _is_warming_up(module: Module) -> bool:
    """Returns whether a rate's schedule has its highest value yet to come."""
    history = module.history
    steps = history.points("env_steps").values[-1]
    for name in RATES:
        schedule = history.settings.get(f"training.{name}")
        if isinstance(schedule, list) and schedule and history.number(f"training.{name}"):
            peak_at, _ = max(schedule, key=lambda step: step[-1])
            if steps < peak_at:
                return True
    return False


def stale_samples(module: Module, progress: Progress) -> Outcome | None:
    history, logged = module.history, module.logged("diff_num_grad_updates_vs_sampler_policy")
    lags = module.measured("policy_lag") or logged.known()
    if not (history.spec.is_asynchronous and lags):
        return None
    # The lag starts anew at each broadcast, and a restarted runner's first samples seem ancient.
    lag = float(np.median(lags.values[-10:])) if len(lags.values) >= 5 else math.nan
    evidence = Evidence.of(lags, lag, sound_min=0, sound_max=LONGEST_LAG)
    if not lag > LONGEST_LAG:
        return Outcome(evidence, is_early=math.isnan(lag))
    text = (
        f"Samples are {figure(lag)} updates old when they are trained on. V-trace corrects well "
        "for up to about 30."
    )
    interval = "training.broadcast_interval"
    changes: dict[str, object]
    if (history.number(interval) or 1) > 1:
        advice, changes = "Send the weights to the env runners more often.", {interval: 1}
    elif not history.spec.has_source and not history.spec.drops_oldest:
        advice = "Use a short queue that drops its oldest batch."
        changes = {learner_queue.POLICY: learner_queue.DROP_OLDEST, learner_queue.SIZE: 3}
    else:
        senders = "clients" if history.spec.is_external else "env runners"
        return Outcome(evidence, text, f"Use fewer {senders}, or a shorter queue.")
    return Outcome(evidence, text, advice, Fix(changes, "latest"))
