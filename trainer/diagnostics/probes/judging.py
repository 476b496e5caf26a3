"""Trains on each probe in turn, and says of each module whether it has learnt the answer.

A false failure costs more than a miss. So a probe fails only if two attempts, at different rates,
have both come to rest at a wrong answer, and nothing about the probe itself explains that.
"""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Discrete
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.core import ALL_MODULES
from ray.rllib.core.learner.learner import Learner
from ray.tune.registry import register_env

from trainer import seeds
from trainer.diagnostics.probes import measuring, settings
from trainer.diagnostics.probes.catalog import PROBES, Probe
from trainer.diagnostics.probes.environments import Stage, side_of
from trainer.diagnostics.probes.measuring import TOLERANCE, Measurement, Unreadable
from trainer.diagnostics.probes.observations import as_vector
from trainer.report.events import Probed, ProbeOutcome

_ITERATIONS, _MOST_ITERATIONS = 15, 45
_SECONDS = 40
"""The most CPU time of one attempt."""
_RATE_FACTORS = (1, 0.25)
_MANY_ACTIONS = 32
_LARGE_OBSERVATION, _SMALL_GAP = 20, 0.2

_Verdict = tuple[ProbeOutcome, str]


@dataclass
class Attempt:
    """One module's training on one probe."""

    probe: Probe
    measurements: list[Measurement] = field(default_factory=list)
    doubt: str = ""
    """Why the probe may not suit this module, if there is a reason to think so."""
    slow_optimizer: str = ""
    """A sentence about an optimizer of the Learner's own that the probe could not speed up."""

    @property
    def has_passed(self) -> bool:
        """A value must be right twice in a row, since it may be on its way to a wrong one."""
        needed = 1 if self.probe.rewards_actions else 2
        latest = self.measurements[-needed:]
        return len(latest) == needed and all(one.error <= TOLERANCE for one in latest)

    @property
    def is_improving(self) -> bool:
        errors = [one.error for one in self.measurements]
        if len(errors) < _ITERATIONS:
            return True
        third = len(errors) // 3
        before, lately = np.median(errors[-2 * third : -third]), np.median(errors[-third:])
        return bool(lately < before - (0.04 if self.probe.rewards_actions else 0.02))

    @property
    def is_over(self) -> bool:
        return self.has_passed or not self.is_improving


class Prober:
    def __init__(
        self,
        config: AlgorithmConfig,
        stage: Stage,
        build: Callable[[AlgorithmConfig], Algorithm],
        seed: int,
    ) -> None:
        """`config` is the run's, once `settings.isolate` has changed it."""
        self.config, self.stage, self.build, self.seed = config, stage, build, seed
        self._stopped: set[str] = set()
        """The modules that have failed a probe. The later ones would only fail in consequence."""
        self._doubted: set[str] = set()
        self._sizes: dict[str, float] = defaultdict(float)
        """The largest number that each module has been seen to be given."""
        self._steps = 0
        first, learner_class = next(iter(PROBES.values())), settings.own_learner_of(config)
        with self._built(first, {}, learner_class, 0) as algorithm:
            learner = measuring.learner_of(algorithm)
            self.tunings = {
                name: settings.tuning_for(module)
                for name, module in sorted(learner.module.items())
                if isinstance(module, torch.nn.Module) and learner.should_module_be_updated(name)
            }
            """It has an entry for each module that is trained."""

    @contextmanager
    def _built(
        self, probe: Probe, tunings: Mapping[str, settings.Tuning], learner_class: type, seed: int
    ) -> Iterator[Algorithm]:
        config = settings.for_probe(self.config, probe, tunings, learner_class).debugging(seed=seed)
        register_env(settings.ENV, partial(self.stage.make, probe))
        algorithm = self.build(config)
        try:
            yield algorithm
        finally:
            algorithm.stop()

    def run(self, probe: Probe) -> Iterator[Probed]:
        """Yields a result for each module. The probes must be run in their order."""
        began, self._steps = time.monotonic(), 0
        skipped = {name: self._why_skipped(probe, name) for name in self.tunings}
        verdicts: dict[str, _Verdict] = {n: ("skipped", why) for n, why in skipped.items() if why}
        if modules := [name for name in self.tunings if name not in verdicts]:
            verdicts |= self._verdicts(probe, modules)
        seconds = time.monotonic() - began
        for name in self.tunings:
            outcome, text = verdicts[name]
            if outcome == "failed":
                self._stopped.add(name)
            elif outcome == "unclear":
                self._doubted.add(name)
            yield Probed(
                probe=probe.name,
                module=name,
                outcome=outcome,
                text=text,
                env_steps=self._steps,
                seconds=seconds,
            )

    def _why_skipped(self, probe: Probe, module: str) -> str:
        if module in self._stopped:
            return "It builds on the probe that failed."
        own = self.config.algorithm_config_overrides_per_module.get(module, {})
        for name in () if probe.rewards_actions else ("use_critic", "vf_loss_coeff"):
            value = own.get(name, getattr(self.config, name, True))
            if value in (False, 0):
                return f"No critic is trained, since {name} is {str(value).lower()}."
        return ""

    def _verdicts(self, probe: Probe, modules: list[str]) -> dict[str, _Verdict]:
        learner = settings.own_learner_of(self.config)
        verdicts: dict[str, _Verdict] = {}
        attempts = defaultdict(list)
        for factor in _RATE_FACTORS:
            if not (left := [name for name in modules if name not in verdicts]):
                return verdicts
            for name, attempt in self._attempt(probe, left, factor, learner).items():
                attempts[name].append(attempt)
                if not attempt.measurements:
                    verdicts[name] = "skipped", attempt.doubt or "No agent is mapped to it."
                elif attempt.has_passed:
                    verdicts[name] = "passed", attempt.measurements[-1].text
        left = [name for name in modules if name not in verdicts]
        controls = self._controls(probe, left, learner) if left else {}
        for name in left:
            verdicts[name] = self._failure(name, attempts[name], controls.get(name))
        return verdicts

    def _controls(self, probe: Probe, modules: list[str], learner: type) -> dict[str, bool]:
        """Returns whether each module passes with RLlib's Learner, if that can be told."""
        usual = next(c for c in learner.__mro__ if c.__module__.startswith("ray.rllib.algorithms."))
        if usual is learner:
            return {}
        passed: dict[str, bool] = {}
        for factor in _RATE_FACTORS:
            if not (left := [name for name in modules if not passed.get(name)]):
                break
            try:
                attempts = self._attempt(probe, left, factor, usual)
            except Exception:  # The user's network may work only with the user's Learner.
                return {}
            passed |= {name: attempt.has_passed for name, attempt in attempts.items()}
        return passed

    def _failure(self, name: str, attempts: list[Attempt], control: bool | None) -> _Verdict:
        first = attempts[0]
        text, doubt = first.measurements[-1].text, _doubt_of_learner(attempts)
        if not control:
            doubt = (
                doubt or first.doubt or _doubt_of_inputs(first.probe, self.stage, self._sizes[name])
            )
            if not doubt and name in self._doubted:
                doubt = "An earlier probe was unclear, so the cause may lie there."
        if doubt:
            return "unclear", f"{text} {doubt}"
        if control is None:
            return "failed", text
        same = "With the same network and connectors, RLlib's own Learner"
        where = "passes, so the fault is in yours" if control else "fails too, so look at those"
        return "failed", f"{text} {same} {where}."

    def _attempt(
        self, probe: Probe, modules: Collection[str], factor: float, learner_class: type
    ) -> dict[str, Attempt]:
        tunings = {name: one._replace(rate=one.rate * factor) for name, one in self.tunings.items()}
        seed = seeds.derive(self.seed, probe.name, factor)
        with self._built(probe, tunings, learner_class, seed) as algorithm:
            learner = measuring.learner_of(algorithm)
            attempts = {name: Attempt(probe) for name in modules}
            for name, attempt in attempts.items():
                attempt.doubt = _why_unfit(probe, learner, name)
            self._train(algorithm, probe, attempts)
            for name, attempt in attempts.items():
                attempt.doubt = attempt.doubt or _doubt_of_module(attempt, learner, name)
                attempt.slow_optimizer = _slow_optimizer(learner, name, tunings[name].rate)
        return attempts

    def _train(self, algorithm: Algorithm, probe: Probe, attempts: dict[str, Attempt]) -> None:
        deadline, meter = time.process_time() + _SECONDS, measuring.Meter(algorithm, probe)
        for iteration in range(_MOST_ITERATIONS):
            going = [
                name
                for name, attempt in attempts.items()
                if not (attempt.is_over or attempt.doubt)
                and (attempt.measurements or iteration < 3)
            ]
            if not going or (iteration and time.process_time() > deadline):
                return
            algorithm.train()
            self._steps += algorithm.config.train_batch_size_per_learner
            for name, measurement in meter.measure(going).items():
                if isinstance(measurement, Unreadable):
                    attempts[name].doubt, attempts[name].measurements = measurement.reason, []
                else:
                    attempts[name].measurements.append(measurement)
                    self._sizes[name] = max(self._sizes[name], measurement.observation_size)


def _why_unfit(probe: Probe, learner: Learner, name: str) -> str:
    module = learner.module[name].unwrapped()
    if not (probe.rewards_actions or measuring.has_values(module)):
        return "The module has neither compute_values nor compute_q_values."
    space = copy.deepcopy(module.action_space)
    if probe.rewards_actions and side_of(space, space.sample()) is None:
        return f"The probe finds no two actions to choose between in {space}."
    return ""


def _doubt_of_learner(attempts: list[Attempt]) -> str:
    """Returns why a Learner that has not passed may still be sound."""
    if any(attempt.is_improving for attempt in attempts):
        return "It was still getting closer when the probe's time ran out."
    first = attempts[0]
    start, end = first.measurements[0], first.measurements[-1]
    if end.has_other_rewards:
        return "A connector of the Learner changes the rewards, so the right value is not known."
    return first.slow_optimizer if end.error <= start.error + 0.2 else ""


def _slow_optimizer(learner: Learner, name: str, rate: float) -> str:
    optimizers = dict(learner.get_optimizers_for_module(name))
    optimizers |= dict(learner.get_optimizers_for_module(ALL_MODULES))
    for optimizer in optimizers.values():
        own = optimizer.param_groups[0]["lr"]
        if isinstance(optimizer, torch.optim.SGD | torch.optim.Adadelta | torch.optim.Adagrad):
            return (
                f"The probe's rate suits Adam, and may be too low for {type(optimizer).__name__}."
            )
        if 1e-7 < own < rate / 3:
            return f"An optimizer keeps a rate of its own, {own:.2g}, which may be too low here."
    return ""


def _doubt_of_module(attempt: Attempt, learner: Learner, name: str) -> str:
    module, probe = learner.module[name].unwrapped(), attempt.probe
    if not attempt.measurements:
        return ""
    if any("BatchNorm" in type(layer).__name__ for layer in module.modules()):
        return "Batch normalisation cannot work with so few different observations."
    space = module.action_space
    is_by_action = probe.rewards_actions or hasattr(module, "compute_q_values")
    if is_by_action and isinstance(space, Discrete) and int(space.n) > _MANY_ACTIONS:
        return f"The probe may be too short for {space.n} actions."
    rewarded = frozenset().union(*(one.rewarded for one in attempt.measurements))
    if len(rewarded) < len(probe.episodes):
        return "Even at first it never took a right action, as if a mask or its bounds forbid them."
    return ""


def _doubt_of_inputs(probe: Probe, stage: Stage, size: float) -> str:
    shown = [as_vector(one.observation) for pair in stage.observations.values() for one in pair]
    size = size or np.abs(np.concatenate(shown)).max(initial=0)
    if size > _LARGE_OBSERVATION:
        return f"The network is given numbers as large as {size:,.0f}, which may be the cause."
    for first, second in stage.observations.values():
        a, b = as_vector(first.observation), as_vector(second.observation)
        uses_both = len({index for episode in probe.episodes for index in episode}) > 1
        if uses_both and a.shape == b.shape and np.abs(a - b).max(initial=0) < _SMALL_GAP:
            return "The environment's observations hardly differ, which may be the cause."
    return ""
