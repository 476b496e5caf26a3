"""Checks a module's actions and its units.

A policy that has learnt may rightly be certain, push at its bounds or leave units idle. So each
of these counts only while the run does poorly, or once it is extreme.
"""

import math

from rlweb.alerts.fixes import Fix, lower_rates, training_changes
from rlweb.alerts.history import Module
from rlweb.alerts.outcomes import Evidence, Outcome
from rlweb.alerts.progress import Progress
from rlweb.web.templatetags.figures import figure
from trainer.spec.fields.catalog import MODEL

LEAST_ENTROPY = 0.05
MOST_DORMANT = 0.9
ALL_DORMANT = 0.99
MOST_AT_BOUNDS = 0.8
MOST_AT_BOUNDS_BY_NOISE = 0.9


def entropy_collapsed(module: Module, progress: Progress) -> Outcome | None:
    shares, raw = module.measured("entropy_share").known(), module.logged("entropy").known()
    if module.history.spec.is_offline:
        return None
    if shares:
        points, limit = shares, LEAST_ENTROPY
        text = f"The policy's entropy is {shares.latest():.1%} of its maximum"
    elif raw and raw.values.min() >= 0:  # That of continuous actions has no floor at 0.
        points, limit = raw, LEAST_ENTROPY * float(raw.values.max()) / 2
        text = f"The entropy has fallen from {figure(raw.values.max())} to {figure(raw.latest())}"
    else:
        return None
    evidence = Evidence.of(points, points.latest(), sound_min=limit)
    if not (points.latest() < limit and progress.is_poor):
        return Outcome(evidence, is_early=math.isnan(points.latest()))
    text += ", while the run still does poorly. It has stopped exploring."
    if (coefficient := module.setting("entropy_coeff")) is None:
        has_alpha = module.setting("initial_alpha") or module.logged("alpha_value")
        what = "target_entropy, or initial_alpha" if has_alpha else "the entropy bonus"
        return Outcome(evidence, text, f"Raise {what}.")
    changes = training_changes(module, entropy_coeff=max(float(f"{5 * coefficient:.1g}"), 0.02))
    return Outcome(evidence, text, "Raise the entropy bonus.", Fix(changes))


def dead_units(module: Module, progress: Progress) -> Outcome | None:
    if not (shares := module.measured("dormant_share")):
        return None
    share = shares.latest(5)
    evidence = Evidence.of(shares, share, sound_min=0, sound_max=MOST_DORMANT)
    if not share > (MOST_DORMANT if progress.is_poor else ALL_DORMANT):
        return Outcome(evidence, is_early=math.isnan(share))
    text = (
        f"In one layer {share:.0%} of the units are dormant or saturated, so hardly any "
        "gradient passes through it."
    )
    history, layernorm = module.history, f"{MODEL}.fcnet_use_layernorm"
    is_stock = not (history.spec.code.has_own_network or history.has_own("rl_module_spec"))
    if is_stock and not history.has_convolutions and history.settings.get(layernorm) is False:
        return Outcome(evidence, text, "Add layer normalisation.", Fix({layernorm: True}))
    fix = Fix(training_changes(module, **lower_rates(module)))
    return Outcome(evidence, text, "Lower the rate, and look at how the layer begins.", fix)


def actions_saturated(module: Module, progress: Progress) -> Outcome | None:
    if not (shares := module.measured("at_bounds_share").known()):
        return None
    share = shares.latest()
    evidence = Evidence.of(shares, share, sound_min=0, sound_max=MOST_AT_BOUNDS)
    is_noise = module.measured("entropy_share").latest() > 0.99
    is_extreme = is_noise and share > MOST_AT_BOUNDS_BY_NOISE
    if not (is_extreme or (share > MOST_AT_BOUNDS and progress.is_poor)):
        return Outcome(evidence, is_early=math.isnan(share))
    text = (
        f"{share:.0%} of the actions lie at a bound, where a change of the policy changes "
        "nothing that the environment sees."
    )
    if module.setting("entropy_coeff") and is_noise:
        advice = "An entropy bonus widens a Gaussian without limit. Take it away."
        return Outcome(evidence, text, advice, Fix(training_changes(module, entropy_coeff=0)))
    return Outcome(evidence, text, "See that the action space's bounds are wide enough.")
