"""The actor of a setup test: it trains the spec's network, Learner and connectors on the probes."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from trainer.diagnostics.probes.catalog import PROBES, why_not_probed
from trainer.envs.checks.figures import RecordedPlay
from trainer.fast.reporting import FastPathOfRun
from trainer.job.actors.base import BaseActor
from trainer.job.actors.env_check import time_limit
from trainer.report.calls import Assignment
from trainer.report.events import AgentsSeen, Probed, ProbesBegun
from trainer.spec.observations import REWARD_SCALE
from trainer.spec.paths import changed
from trainer.user_code import CodeError, exit_as_error

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm, AlgorithmConfig

_STEPS, _SECONDS = 300, 2
_PROBE_PATIENCE_S = 600


class SetupTestActor(BaseActor):
    def setup(self, assignment: Assignment) -> AgentsSeen:
        with time_limit("Building the environment"):
            return super().setup(assignment)

    @exit_as_error()
    def prepare(self) -> ProbesBegun:
        """Fits the probes to the real environment, and builds the modules once."""
        import torch

        from trainer.algorithms import adapter_of_class
        from trainer.diagnostics.probes import observations, settings
        from trainer.diagnostics.probes.environments import ProbeEnvs
        from trainer.diagnostics.probes.judging import Prober
        from trainer.job.callbacks.repairs import RunnerRepairs
        from trainer.job.callbacks.seeding import Seeding

        torch.distributions.Distribution.set_default_validate_args(False)
        is_source = self.source_config is not None
        if is_source and (
            reason := why_not_probed(adapter_of_class(self.captured.algorithm_class))
        ):
            raise CodeError(reason)
        with time_limit("Playing the environment"):
            seen = self._play().seen
        shown = {agent.id: observations.two_for(agent, seen[agent.id]) for agent in self.agents}
        envs = ProbeEnvs(self.agents, shown, decodes_actions=not is_source)
        if not is_source:  # The probes' rewards are of the right size already.
            unscaled = changed(
                self.spec.data, {"environment.clip_rewards": False, REWARD_SCALE: None}
            )
            self.spec = replace(self.spec, data=unscaled)
        config = self.job_config()
        settings.isolate(config)
        config.callbacks([Seeding] if is_source else [Seeding, RunnerRepairs])
        with time_limit("Building the modules"):
            self._prober = Prober(config, envs, self._build, self.assignment.seed)
        return ProbesBegun(modules=list(self._prober.tunings), notes=self._left_out())

    @exit_as_error()
    def probe(self, name: str) -> list[Probed]:
        with time_limit("A probe", _PROBE_PATIENCE_S):
            return list(self._prober.run(PROBES[name]))

    def _play(self) -> RecordedPlay:
        from trainer.envs.adapters import for_rllib

        random_play = RecordedPlay(for_rllib(self.env), self.agents, strict=False)
        try:
            random_play.play(_STEPS, _SECONDS)
        except Exception as error:  # It may refuse actions that the user's network never takes.
            print(f"Random play ended early. {type(error).__name__}: {error}")
        self.env.close()
        return random_play

    def _build(self, config: "AlgorithmConfig") -> "Algorithm":
        from trainer import ray_internals
        from trainer.job import weights

        is_source = self.source_config is not None
        with tempfile.TemporaryDirectory() as unused:
            ray_internals.keep_trial_folders_in(Path(unused))
            algorithm = self.captured.build(config) if is_source else config.build_algo()
        weights.allow_idle_updates(algorithm)
        FastPathOfRun(algorithm, is_wanted=self.spec.fast_path)
        return algorithm

    def _left_out(self) -> list[str]:
        """Returns a sentence for each kind of the user's code that the probes do not run."""
        from trainer.sources.describing import code_in

        if self.source_config is None:
            kinds = ("callbacks", "env_runner", "evaluation")
            held = {kind for kind in kinds if self.spec.code.named(kind)}
        else:
            from ray.rllib.callbacks.callbacks import RLlibCallback

            code = code_in(self.source_config)
            held = {path.partition(".")[0] for path in code if code[path] is not RLlibCallback}
            held |= {"env_runner"} if "env_runners.env_runner_cls" in code else set()
        names = {
            "callbacks": "callbacks",
            "env_runner": "env runner",
            "evaluation": "evaluation function",
        }
        left_out = [name for kind, name in names.items() if kind in held]
        notes = []
        if left_out:
            notes.append(
                f"Not run, as it may need the real environment: your {', '.join(left_out)}."
            )
        if self.source_config is not None:
            notes.append("Not run: whatever the source does once it has built its Algorithm.")
        return notes
