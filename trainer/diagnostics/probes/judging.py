"""Trains on each probe in turn, and says of each module whether it has learnt the answer.

A false failure costs more than a miss. So a probe fails only if two attempts, at different rates,
have both come to rest at a wrong answer, and nothing about the probe itself explains that.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import torch
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.tune.registry import register_env

from trainer import seeds
from trainer.diagnostics.probes import doubts, measuring, settings
from trainer.diagnostics.probes.attempts import Attempt
from trainer.diagnostics.probes.catalog import PROBES, Probe
from trainer.diagnostics.probes.environments import ProbeEnvs
from trainer.diagnostics.probes.measuring import Unreadable
from trainer.report.events import Probed, ProbeOutcome

_MOST_ITERATIONS = 45
_SECONDS = 40
"""The most CPU time of one attempt."""
_RATE_FACTORS = (1, 0.25)

_Verdict = tuple[ProbeOutcome, str]


class Prober:
    def __init__(
        self,
        config: AlgorithmConfig,
        envs: ProbeEnvs,
        build: Callable[[AlgorithmConfig], Algorithm],
        seed: int,
    ) -> None:
        """`config` is the run's, once `settings.isolate` has changed it."""
        self.config, self.envs, self.build, self.seed = config, envs, build, seed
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
        register_env(settings.ENV, partial(self.envs.make, probe))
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
        text, doubt = first.measurements[-1].text, doubts.of_learner(attempts)
        if not control:
            doubt = (
                doubt or first.doubt or doubts.of_inputs(first.probe, self.envs, self._sizes[name])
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
                attempt.doubt = doubts.why_unfit(probe, learner, name)
            self._train(algorithm, probe, attempts)
            for name, attempt in attempts.items():
                attempt.doubt = attempt.doubt or doubts.of_module(attempt, learner, name)
                attempt.slow_optimizer = doubts.of_optimizers(learner, name, tunings[name].rate)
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
