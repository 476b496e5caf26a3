"""Warns of settings that do not suit what random play has shown of the environment.

A false alarm costs more than a miss. So nothing is said where the user's own code may have put the
matter right, as a network may by scaling its inputs.
"""

import math
from collections.abc import Sequence

import numpy as np

from trainer.envs.agents import Agent, are_several
from trainer.envs.checks.figures import AgentFigures
from trainer.envs.checks.probe import play
from trainer.spec.model import Spec
from trainer.spec.observations import NORMALIZE, REWARD_SCALE, has_own_network, is_scaled
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import Checked
from trainer.spec.validation.packages import Packages, environment_key, source_key

VALUE_CLIP = "training.vf_clip_param"
GAMMA = "training.gamma"
_CLIP_REWARDS = "environment.clip_rewards"

MOST_ENVIRONMENTS = 3
"""A sweep may have hundreds of values for `env_config`, and each play takes half a second."""

_FEWEST_STEPS = 50
_USUAL_SIZES = (0.01, 10)
"""The range for the largest number of an observation, in which first weights suit a network."""
_HORIZONS_WITH_RARE_REWARDS, _HORIZONS_WITH_ANY_REWARDS = 10, 50


class RandomPlayWarnings:
    """Adds the warnings to one plan's specs, of which a sweep has many."""

    def __init__(self) -> None:
        self._played: list[tuple[object, ...]] = []

    def add_to(self, checked: Checked, packages: Packages | None) -> None:
        spec = checked.spec
        if spec and checked.agents and not (spec.is_offline or spec.is_external or spec.is_custom):
            _warn(checked, spec, self._figures_of(checked, spec, packages))

    def _figures_of(
        self, checked: Checked, spec: Spec, packages: Packages | None
    ) -> Sequence[AgentFigures]:
        """Plays an installed environment at once. A package's is played only in a job."""
        if spec.has_source or spec.recipe.runs_own_code:
            if not (packages and checked.package):
                return ()
            key_of = source_key if spec.has_source else environment_key
            return packages.random_play(key_of(spec, checked.package.digest))
        environment = (spec.env, spec.env_config, spec.recipe.atari_size)
        if environment not in self._played:
            if len(self._played) == MOST_ENVIRONMENTS:
                return ()
            self._played.append(environment)
        return play(*environment)


def _warn(checked: Checked, spec: Spec, played: Sequence[AgentFigures]) -> None:
    agents = {agent.name: agent for agent in checked.agents}
    problems, found = checked.problems, Problems()
    for figures in played:
        agent = agents.get(figures.agent)
        steps = sum(map(len, figures.ended)) + len(figures.unfinished)
        if agent is None or steps < _FEWEST_STEPS:
            continue
        of_whom = f" by {agent.name}" if are_several(checked.agents) else ""
        opening = f"In {steps:,} random steps{of_whom}"
        for module in _trained_for(spec, agent):
            case = _Case(spec, agent, module, figures, opening)
            for path, warn in _CHECKS.items():
                # An invalid value is left out of the spec, and its default is not to blame.
                if path not in found.warnings and path not in problems.errors:
                    warn(case, found)
    for path, (message, *_) in found.warnings.items():
        problems.warn(path, message, found.fixes.get(path))


def _trained_for(spec: Spec, agent: Agent) -> list[str]:
    """Returns the trained modules that play the agent. A single agent's has the name ""."""
    if not spec.is_multi_agent:
        return [""]
    is_unknown = spec.has_source or spec.maps_by_function
    if is_unknown:  # Only code knows who plays whom, so it must not matter.
        is_alike = spec.trained == spec.modules and not spec.module_overrides
        is_alike = is_alike and "multi_agent.policies_to_train" not in spec.built_code
        return spec.modules[:1] if is_alike else []
    return [module for module in spec.modules_for(agent.name) if module in spec.trained]


class _Case:
    """One agent's random play, and one module that learns from that agent."""

    def __init__(
        self, spec: Spec, agent: Agent, module: str, figures: AgentFigures, opening: str
    ) -> None:
        self.spec, self.agent, self.figures, self.opening = spec, agent, figures, opening
        self.overrides = spec.module_overrides.get(module, {})
        self.episodes = [np.array(one) for one in (*figures.ended, figures.unfinished) if one]

    def setting(self, path: str, most: float = math.inf) -> float | None:
        """Returns None for what is not a number from 0 to `most`, or is left for Tune to draw.

        A source's values are not validated, and its infinity arrives as text.
        """
        spec = self.spec
        if spec.built and path in spec.built.search_spaces and spec.get(path) is None:
            return None
        value = self.overrides.get(path.removeprefix("training."), spec.effective(path))
        return value if isinstance(value, int | float) and 0 <= value <= most else None

    def has_own(self, *kinds: str) -> bool:
        """Returns whether the spec names such code, or its source's config holds it."""
        in_source = {path.rpartition(".")[2] for path in self.spec.built_code}
        built = self.spec.built
        is_own_algorithm = built is not None and built.class_name != built.algorithm
        return is_own_algorithm or any(
            self.spec.code.named(kind) or _IN_A_CONFIG.get(kind) in in_source
            for kind in (*kinds, "algorithm")
        )

    def fix(self, path: str, value: object) -> dict[str, object] | None:
        """A module's own value would overrule the changed one."""
        return None if path.removeprefix("training.") in self.overrides else {path: value}


_IN_A_CONFIG = {
    "learner": "learner_class",
    "learner_connectors": "learner_connector",
    "connectors": "env_to_module_connector",
    "multi_module": "rl_module_spec",
}


def _warn_of_value_clip(case: _Case, problems: Problems) -> None:
    """PPO's first value targets are lambda-returns over a critic that gives about 0."""
    clip = case.setting(VALUE_CLIP)
    has_critic = case.setting("training.use_critic") and case.setting("training.vf_loss_coeff")
    if not (clip and has_critic) or case.has_own("learner", "learner_connectors"):
        return
    gamma, lambda_ = case.setting(GAMMA, most=1), case.setting("training.lambda_", most=1)
    if gamma is None or lambda_ is None:
        return
    episodes = [_as_learnt_from(case, rewards) for rewards in case.episodes]
    sizes = np.abs(np.concatenate([_returns(rewards, gamma * lambda_) for rewards in episodes]))
    share = (sizes > math.sqrt(clip)).mean()
    if share < 0.5:
        return
    # A trained agent may earn the largest reward at every step.
    horizon = 1 / (1 - gamma) if gamma < 1 else max(map(len, episodes))
    reach = max(np.abs(rewards).max() for rewards in episodes) * horizon
    largest = min(max(reach, sizes.max(), 1), 1e15)
    enough = 10 ** math.ceil(2 * math.log10(largest) - 1e-9)
    problems.warn(
        VALUE_CLIP,
        f"{case.opening}, {share:.0%} of the value targets were beyond "
        f"\N{PLUS-MINUS SIGN}{_figure(math.sqrt(clip))}, and their median size was "
        f"{_figure(np.median(sizes))}. PPO clips the squared value error at {_figure(clip)}, so "
        "those steps would give a new critic no gradient. Raise the clip"
        + (f", or lower {REWARD_SCALE}." if reach > 1000 and not case.spec.has_source else "."),
        case.fix(VALUE_CLIP, enough if enough < 1e15 else float(enough)),
    )


def _as_learnt_from(case: _Case, rewards: np.ndarray) -> np.ndarray:
    spec, clip = case.spec, case.setting(_CLIP_REWARDS)
    if clip is True or (spec.get(_CLIP_REWARDS) is None and spec.get("observations.atari")):
        return np.sign(rewards)
    return np.clip(rewards, -clip, clip) if clip else rewards * spec.get(REWARD_SCALE, 1)


def _returns(rewards: np.ndarray, discount: float) -> list[float]:
    found = [0.0]
    for reward in rewards[::-1].tolist():
        found.append(reward + discount * found[-1])
    return found[:0:-1]


def _warn_of_observations(case: _Case, problems: Problems) -> None:
    spec, largest = case.spec, case.figures.largest
    if not largest or spec.get(NORMALIZE) or case.has_own("connectors", "multi_module"):
        return
    if spec.algorithm == "DreamerV3":  # It takes the logarithm of its inputs.
        return
    if not spec.has_source and (has_own_network(spec, case.agent) or is_scaled(spec, case.agent)):
        return
    if spec.has_source and len(case.agent.observation_space.shape or ()) > 1:
        return  # RLlib's own encoder may scale an image.
    seen = f"{case.opening}, observation{largest.place} "
    if largest.typical > _USUAL_SIZES[1]:
        seen += f"had a typical size of {_figure(largest.typical)}."
    elif 0 < largest.typical < _USUAL_SIZES[0] and case.figures.ended:
        seen += f"was the largest number, with a typical size of only {_figure(largest.typical)}."
    else:
        return
    why = "A network's first weights suit inputs of about \N{PLUS-MINUS SIGN}1."
    if spec.has_source:
        problems.warn("source", f"{seen} {why} Add RLlib's MeanStdFilter to its connectors.")
    else:
        problems.warn(NORMALIZE, f"{seen} {why} Normalise them.", {NORMALIZE: True})


def _warn_of_horizon(case: _Case, problems: Problems) -> None:
    """A short horizon does little harm where each step has a telling reward, as in Pendulum."""
    gamma = case.setting(GAMMA)
    if not gamma or gamma >= 1 or not case.figures.ended:
        return
    horizon = 1 / (1 - gamma)
    length = float(np.mean([len(rewards) for rewards in case.figures.ended]))
    rewards = np.concatenate(case.figures.ended)
    unusual = len(rewards) - np.unique(rewards, return_counts=True)[1].max()
    are_rare = len(rewards) / max(unusual, len(case.figures.ended)) > 2 * horizon
    most = _HORIZONS_WITH_RARE_REWARDS if are_rare else _HORIZONS_WITH_ANY_REWARDS
    if length < most * horizon - 1e-6:
        return
    weight = gamma ** (length - 1)
    counted = f"{weight:.2g}" if weight > 1e-9 else "less than a billionth"
    problems.warn(
        GAMMA,
        f"{case.opening}, an episode lasted {length:,.0f} steps on average, and a gamma of "
        f"{gamma:g} looks about {_figure(horizon)} steps ahead. At an episode's start, its last "
        f"reward counts for {counted} of its size. Raise gamma, unless actions pay off at once.",
        case.fix(GAMMA, 1 - 10.0 ** -max(math.ceil(math.log10(length / 5)), 2)),
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


_CHECKS = {
    VALUE_CLIP: _warn_of_value_clip,
    NORMALIZE: _warn_of_observations,
    GAMMA: _warn_of_horizon,
}
