"""Statistics of a policy's action distributions. Each is given for every row of a batch."""

import math
from collections.abc import Sequence

import torch
from torch.distributions import Categorical, Normal, kl_divergence
from torch.nn import functional

from trainer.ray_internals.learners import Part

BOUND = 0.99
"""An action counts as at a bound from here on, where the bounds are -1 and 1."""
_MASKED_LOGIT = -1e7
_QUANTILES = 16


def entropy_share(parts: Sequence[Part]) -> torch.Tensor:
    """Returns 1 for uniformly random actions and 0 for certain ones, as a mean over the parts.

    It is NaN for a row in which a mask leaves no choice.
    """
    shares = [
        _of_choice(distribution) if isinstance(distribution, Categorical) else _of_vector(part)
        for part in parts
        for distribution in [part.distribution]
    ]
    return torch.stack(shares).nanmean(0)


def _of_choice(choice: Categorical) -> torch.Tensor:
    allowed = (choice.logits > _MASKED_LOGIT).sum(-1)
    return (choice.entropy() / allowed.log()).where(allowed > 1, math.nan)


def _of_vector(part: Part) -> torch.Tensor:
    """Returns the width of a uniform distribution with the same entropy, over that of the bounds.

    A continuous entropy has no zero, and so no share of its maximum.
    """
    normal = part.distribution
    assert isinstance(normal, Normal)
    entropy = normal.entropy()
    if part.is_squashed:
        levels = (torch.arange(_QUANTILES, device=entropy.device) + 0.5) / _QUANTILES
        points = normal.loc[..., None] + normal.scale[..., None] * torch.special.ndtri(levels)
        log_slopes = 2 * (math.log(2) - points - functional.softplus(-2 * points))
        entropy = entropy + log_slopes.mean(-1)
    return (entropy.exp() / 2).clamp(max=1).mean(-1)


def kl(before: Sequence[Part], after: Sequence[Part]) -> torch.Tensor:
    """Returns KL(before ‖ after). Squashing both leaves it as it is."""
    terms = []
    for (old, _), (new, _) in zip(before, after, strict=True):
        if isinstance(old, Categorical) and isinstance(new, Categorical):
            # torch's own is infinite as soon as a probability is too small for a float.
            by_action = (old.probs * (old.logits - new.logits)).where(old.probs != 0, 0)
            terms.append(by_action.sum(-1))
        else:
            terms.append(kl_divergence(old, new).sum(-1))
    return torch.stack(terms).sum(0)


def at_bounds_share(parts: Sequence[Part]) -> torch.Tensor | None:
    """Returns the chance that a continuous action lies at a bound, or None if there is none."""
    chances = []
    for normal, is_squashed in parts:
        if isinstance(normal, Normal):
            bound = math.atanh(BOUND) if is_squashed else BOUND
            above, below = ((side * normal.loc - bound) / normal.scale for side in (1, -1))
            chances.append(torch.special.ndtr(above) + torch.special.ndtr(below))
    return torch.cat(chances, -1).mean(-1) if chances else None
