"""Checks what a module is given: its observations and its rewards."""

import math

import numpy as np

from rlweb.alerts.fixes import Fix, power_of_ten, training_changes
from rlweb.alerts.history import Module
from rlweb.alerts.outcomes import Evidence, Outcome
from rlweb.alerts.progress import Progress
from rlweb.web.templatetags.figures import figure
from trainer.spec.observations import NORMALIZE, REWARD_SCALE, clips_rewards

LARGEST_INPUT = 100
SMALLEST_INPUT = 0.01
LARGEST_SPREAD = 1000
LARGEST_VALUE = 3000
SMALLEST_VALUE = 0.1
USUAL_VALUE = 30
"""A fix scales the rewards so that values come to about this."""
EPISODES_WITHOUT_REWARD = 100
_BLIND_TO_SCALE = ("BC", "DreamerV3")


def observation_scale(module: Module, progress: Progress) -> Outcome | None:
    sizes, inputs = module.measured("observation_max"), module.measured("input_max")
    if not sizes:
        return None
    evidence = Evidence.of(sizes, sizes.latest(), sound_min=0, sound_max=LARGEST_INPUT)
    if broken := sizes.where(~np.isfinite(sizes.values)):
        if _stays_finite(module):  # It may be a mask or padding, which the network takes out.
            return Outcome(Evidence.of(inputs, sound_min=0, sound_max=LARGEST_INPUT))
        text = (
            f"An observation held {figure(broken.values[0])} at iteration {broken.iterations[0]:,}."
        )
        return Outcome(
            evidence, text, "Look for a division by zero, or a simulation that blows up."
        )
    # A network of the user's own may scale them before its first layer.
    entering = inputs.latest() if inputs else sizes.latest()
    spreads = module.measured("observation_spread")
    is_held_back = progress.is_poor and module.history.has_had_fair_budget
    if sizes.latest() > LARGEST_INPUT and entering > LARGEST_INPUT:
        text = (
            f"Observations reach {figure(sizes.latest())}. A network learns best from inputs "
            "within about ±10."
        )
    elif is_held_back and 0 < sizes.values.max() < SMALLEST_INPUT and entering < SMALLEST_INPUT:
        text = f"No observation is larger than {figure(sizes.values.max())}, so all look alike."
        evidence = Evidence.of(sizes, sound_min=SMALLEST_INPUT, sound_max=LARGEST_INPUT)
    elif is_held_back and spreads.latest() > LARGEST_SPREAD and entering > sizes.latest() / 2:
        text = f"One feature varies {figure(spreads.latest())} times as much as a typical one."
        evidence = Evidence.of(spreads, spreads.latest(), sound_min=1, sound_max=LARGEST_SPREAD)
    else:
        return Outcome(evidence, is_early=math.isnan(sizes.latest()))
    spec = module.history.spec
    if spec.has_source or spec.is_offline or spec.get(NORMALIZE):
        return Outcome(evidence, text, "Scale them in the environment, or with a MeanStdFilter.")
    if spec.code.has_own_network:
        advice = f"Scale them in your network, or set {NORMALIZE}, which also flattens a Dict."
        return Outcome(evidence, text, advice)
    return Outcome(evidence, text, "Normalise them.", Fix({NORMALIZE: True}))


def _stays_finite(module: Module) -> bool:
    """Returns whether the first layer's inputs and the weights were finite whenever measured."""
    measured = map(module.measured, ("input_max", "relative_step"))
    return all(points and np.isfinite(points.values).all() for points in measured)


def horizon_of(module: Module) -> float | None:
    """Returns the discounted number of steps in an episode of the mean length."""
    gamma, lengths = module.setting("gamma"), module.history.lengths
    if gamma is None or not len(lengths):
        return None
    length = float(lengths[-1])
    return length if gamma >= 1 else (1 - gamma**length) / (1 - gamma)


def largest_reward(module: Module) -> float | None:
    """Returns the largest magnitude among the rewards that were measured."""
    bounds = np.concatenate([module.measured(f"reward_{end}").values for end in ("min", "max")])
    return float(np.abs(bounds).max()) if len(bounds) else None


def _size_of_values(module: Module) -> tuple[float, Evidence] | None:
    """Returns how large the values to be learnt are, with the metric that shows it best."""
    history, horizon = module.history, horizon_of(module)
    ends = [module.measured(f"value_target_{end}") for end in ("min", "max")]
    returns = history.points(f"module_return_mean/{module.name}", "return_mean").known()
    gamma, reward = module.setting("gamma"), largest_reward(module)
    # Unless a reward was measured, the return may be many agents', or not what the learner sees.
    is_hidden = reward is None and (
        history.spec.is_multi_agent or history.has_own("learner_connector")
    )
    if all(ends):
        points = max(ends, key=lambda end: abs(end.values[-1]))
        size = abs(points.latest())
        evidence = Evidence.of(points, sound_min=-LARGEST_VALUE, sound_max=LARGEST_VALUE)
    elif horizon and returns and not (is_hidden or clips_rewards(history.spec)):
        to_value = history.spec.get(REWARD_SCALE, 1) * horizon / history.lengths[-1]
        size, limit = abs(returns.latest()) * to_value, LARGEST_VALUE / to_value
        evidence = Evidence.of(returns, sound_min=-limit, sound_max=limit)
    else:
        return None
    if reward is not None and gamma is not None and gamma < 1:
        size = min(size, reward / (1 - gamma))  # Larger targets are the critic's own doing.
    return size, evidence


def reward_scale(module: Module, progress: Progress) -> Outcome | None:
    history, reward = module.history, largest_reward(module)
    if history.algorithm in _BLIND_TO_SCALE or not (found := _size_of_values(module)):
        return None
    size, evidence = found
    if reward is not None and not math.isfinite(reward):
        evidence = Evidence.of(module.measured("reward_max"))
        return Outcome(evidence, "A reward was not a finite number.", "Mend the environment.")
    largest = (reward or 0) * (horizon_of(module) or 0)
    # A sample may miss a rare reward, which the episodes' returns do not.
    explained = 2 * (reward or 0) * history.lengths.max(initial=0)
    has_larger = history.largest_return > max(explained, SMALLEST_VALUE)
    is_tiny = 0 < largest < SMALLEST_VALUE and not has_larger
    if size > LARGEST_VALUE:
        text = (
            f"The rewards add up to values of about {figure(size)}. A critic begins near 0, and "
            "learns best within about ±10 to ±100."
        )
    elif is_tiny and progress.is_poor and history.has_had_fair_budget:
        size = largest
        text = (
            f"No reward is larger than {figure(reward)}, so values stay under {figure(size)}. A "
            "new critic's noise, and any entropy bonus, are larger than that."
        )
        evidence = Evidence.of(module.measured("reward_max"), reward)
    else:
        return Outcome(evidence, is_early=math.isnan(size))
    if history.spec.has_source or clips_rewards(history.spec):
        factor = power_of_ten(USUAL_VALUE / size)
        return Outcome(evidence, text, f"Multiply the rewards by {factor:g} in the environment.")
    changes = {REWARD_SCALE: power_of_ten(history.spec.get(REWARD_SCALE, 1) * USUAL_VALUE / size)}
    if (module.setting("vf_clip_param") or math.inf) < (clip := (10 * USUAL_VALUE) ** 2):
        changes |= training_changes(module, vf_clip_param=power_of_ten(clip))
    return Outcome(evidence, text, "Scale the rewards that the learner sees.", Fix(changes))


def no_reward(module: Module, progress: Progress) -> Outcome | None:
    history = module.history
    if history.spec.is_offline:
        return None
    own = history.points(f"module_return_mean/{module.name}").known()
    ends = [own] if own else history.return_ranges
    rewards = np.concatenate([module.measured(f"reward_{end}").values for end in ("min", "max")])
    if not all(ends) or (history.spec.is_multi_agent and not len(rewards)):
        return None  # In a game, the mean of opposite returns is always 0.
    returns = np.concatenate([end.values for end in ends])
    evidence = Evidence.of(ends[-1])
    # A run that begins with trained weights may get the best return every time.
    may_be_mastered = history.has_head_start and not progress.is_poor
    if may_be_mastered or progress.is_good or not (_are_alike(returns) and _are_alike(rewards)):
        return Outcome(evidence)
    is_long = history.episodes >= EPISODES_WITHOUT_REWARD and len(ends[0].values) >= 5
    if not (is_long or history.has_had_fair_budget):
        return Outcome(evidence, is_early=True)
    each_step = f", and every measured reward was {figure(rewards[0])}" if len(rewards) else ""
    return Outcome(
        evidence,
        f"Every episode in {history.used['env_steps']:,.0f} env steps had a return of "
        f"{figure(returns[0])}{each_step}. No action has yet been better than another.",
        "See that the environment pays its reward. If it is only hard to reach, shape the reward, "
        "begin nearer the goal, or explore more.",
    )


def _are_alike(values: np.ndarray) -> bool:
    return bool(np.allclose(values, values[:1], rtol=1e-5, atol=0))
