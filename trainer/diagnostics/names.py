"""The names of the metrics that a job measures for a run's diagnosis."""

OF_MODULES = "diagnostics"
"""A module's statistics are logged as `diagnostics/MODULE/NAME`."""
STATISTICS = {
    "entropy_share": "The policy's entropy, where that of uniformly random actions is 1",
    "kl": "KL divergence from the policy before an update to the one after it",
    "clipped_share": "Share of the probability ratios beyond clip_param, after an update",
    "explained_variance": "Share of the value targets' variance that the critic explains",
    "value_clipped_share": "Share of the steps whose value loss is cut off by vf_clip_param",
    "policy_lag": "Updates between the sampling of a step and the training on it",
    "gradient_norm": "Norm of an update's first gradient, before it is clipped",
    "relative_step": "Norm of an update's change of the weights, over the norm of the weights",
    "observation_max": "Largest magnitude in the observations",
    "observation_spread": "Largest standard deviation of a feature, over the median one",
    "input_max": "Largest magnitude that enters the network's first layer",
    "reward_min": "Smallest reward for a step, as the learner sees it",
    "reward_max": "Largest reward for a step, as the learner sees it",
    "value_target_min": "Smallest value target",
    "value_target_max": "Largest value target",
    "dormant_share": "Share of dormant or saturated units, in the layer that has most",
    "at_bounds_share": "Share of the policy's continuous actions that lie at a bound",
}

RANDOM_RETURN = "random_play/return_mean"
RANDOM_SPREAD = "random_play/return_std"
RANDOM_EPISODES = "random_play/episodes"


def of_module(module: str, statistic: str) -> str:
    return f"{OF_MODULES}/{module}/{statistic}"
