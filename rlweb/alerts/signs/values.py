"""Checks a module's critic."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlweb.alerts.fixes import Fix, lower_rates, power_of_ten, training_changes
from rlweb.alerts.history import Module, Points
from rlweb.alerts.outcomes import Evidence, Outcome
from rlweb.alerts.progress import Progress
from rlweb.alerts.signs.inputs import largest_reward
from rlweb.web.templatetags.figures import figure

MOST_CLIPPED = 0.5
LOSS_AT_CLIP = 0.7
"""Without a measured share, the mean value loss must be this near to its clip."""
RECOVERED = 0.3
"""A critic that explains this share of the variance has got over a time at its clip."""
LEAST_EXPLAINED = 0.05
BEYOND_POSSIBLE = 2
"""Q values overshoot a little in sound runs too."""


def clipped(module: Module, progress: Progress) -> Outcome | None:
    shares, clip = module.measured("value_clipped_share"), module.setting("vf_clip_param")
    losses, whole = module.logged("vf_loss").known(), module.logged("vf_loss_unclipped").known()
    if not clip or not (shares or losses) or module.setting("vf_loss_coeff") == 0:
        return None
    if not whole and module.history.has_own("learner_class", "code.learner", "code.algorithm"):
        return None  # Its loss is not PPO's, and may have no clip.
    shares, losses = (module.since_change(points, "vf_clip_param") for points in (shares, losses))
    if not (shares or losses):
        return Outcome(is_early=True)
    if shares:
        share, verb = shares.latest(5), "is"
        if share <= MOST_CLIPPED:
            share, verb = _unrecovered_share(module, shares), "was"
        evidence = Evidence.of(shares, share, sound_min=0, sound_max=MOST_CLIPPED)
        is_found = share > MOST_CLIPPED
        text = f"The value loss {verb} cut off in {share:.0%} of the steps."
    else:
        share = losses.latest(5) / clip
        evidence = Evidence.of(losses, sound_min=0, sound_max=LOSS_AT_CLIP * clip)
        is_found = LOSS_AT_CLIP < share <= 1.001  # Before Ray 1.12 the clip was not a bound.
        text = f"The mean value loss is {figure(losses.latest(5))}, which is nearly its clip."
    if not is_found:
        return Outcome(evidence, is_early=math.isnan(share))
    text += (
        f" With vf_clip_param {clip:g}, an error above {math.sqrt(clip):.3g} gives the critic no "
        "gradient."
    )
    error = whole.latest(1) if math.isfinite(whole.latest(1)) else 0
    changes = training_changes(module, vf_clip_param=power_of_ten(1000 * max(error, clip, 10)))
    return Outcome(evidence, text, "Raise the clip.", Fix(changes))


def _unrecovered_share(module: Module, shares: Points) -> float:
    """Returns the highest clipped share since the critic last explained the returns.

    A critic that has settled on a constant has small errors again, and is of no use.
    """
    explained = module.measured("explained_variance")
    if len(explained.values) < 5:
        return shares.latest(5)
    sound_at = explained.iterations[4:][_running_median(explained) >= RECOVERED]
    is_later = shares.iterations[4:] > sound_at.max(initial=-1)
    return float(_running_median(shares)[is_later].max(initial=shares.latest(5)))


def _running_median(points: Points) -> np.ndarray:
    return np.median(sliding_window_view(points.values, 5), -1)


def not_learning(module: Module, progress: Progress) -> Outcome | None:
    """Goes by the whole run. Once a task is mastered, returns may have no variance to explain."""
    explained = (module.measured("explained_variance") or module.logged("vf_explained_var")).known()
    if not explained or module.history.settings.get("training.use_critic") is False:
        return None
    best = float(np.quantile(explained.values, 0.9))
    evidence = Evidence.of(explained, best, sound_min=LEAST_EXPLAINED, sound_max=1)
    if best >= LEAST_EXPLAINED:
        return Outcome(evidence)
    if not module.history.has_had_fair_budget or len(explained.values) < 8:
        return Outcome(evidence, is_early=True)
    is_untrained = module.setting("vf_loss_coeff") == 0
    if not (is_untrained or progress.is_poor):  # Many a sound critic starts late.
        return Outcome(evidence)
    text = (
        f"After {module.history.used['env_steps']:,.0f} env steps, the critic predicts the returns "
        f"hardly better than a constant would. Its explained variance is {best:.2f} at best."
    )
    if is_untrained:
        fix = Fix(training_changes(module, vf_loss_coeff=0.5))
        return Outcome(evidence, text, "With vf_loss_coeff 0, it is not trained.", fix)
    advice = (
        "The observations may not tell how well an episode is going. To rule out the network and "
        "the Learner, use Test my setup in the editor."
    )
    return Outcome(evidence, text, advice)


def q_diverging(module: Module, progress: Progress) -> Outcome | None:
    means, limit = module.logged("qf_mean", "mean_q").known(), _largest_q(module)
    if not (means and limit) or (module.setting("num_atoms") or 1) > 1:
        return None  # A distributional Q lies between v_min and v_max.
    bound = BEYOND_POSSIBLE * limit
    evidence = Evidence.of(means, means.latest(), sound_min=-bound, sound_max=bound)
    if not abs(means.latest()) > bound:
        return Outcome(evidence, is_early=math.isnan(means.latest()))
    text = (
        f"The mean Q value is {figure(means.latest())}. With these rewards and this gamma, no true "
        f"value is beyond ±{figure(limit)}."
    )
    values, tau = lower_rates(module), module.setting("tau") or 1
    changes = training_changes(module, **values)
    interval = "training.target_network_update_freq"
    if tau > 0.005 and tau != 1:
        changes |= training_changes(module, **values, tau=0.005)
    elif tau == 1 and (steps := module.history.number(interval)) is not None:
        changes[interval] = int(max(4 * steps, 1000))
    if module.history.settings.get("training.double_q") is False:
        changes["training.double_q"] = True
    advice = "Let the target network follow more slowly." if tau > 0.005 else "Take smaller steps."
    return Outcome(evidence, text, advice, Fix(changes))


def _largest_q(module: Module) -> float | None:
    """Returns a bound on the true values, which is at least 1 for a new network's noise."""
    history, gamma = module.history, module.setting("gamma")
    returns, lengths, reward = history.largest_return, history.lengths, largest_reward(module)
    if gamma is None or not len(lengths) or (reward is None and not returns):
        return None
    horizon = 1 / (1 - gamma) if gamma < 1 else float(lengths.max())
    if reward is None:  # Twice the mean reward stands in for the largest.
        reward = 2 * returns / float(lengths.min())
    alphas = module.logged("alpha_value").known()
    # SAC's values include an entropy bonus, which is about alpha for each dimension of an action.
    bonus = 10 * float(alphas.values.max()) if alphas else 0
    # A sample may miss a rare reward, which the episodes' returns do not.
    rare = 0 if reward * float(lengths.max()) >= returns else returns
    return max((reward + bonus) * horizon, rare, 1)
