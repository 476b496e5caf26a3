"""The actor that plays a checkpoint through the run's connectors, to evaluate it or export it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from trainer import private
from trainer.envs.recipe import Recipe
from trainer.job.results import record_of
from trainer.job.worker import Worker
from trainer.own import exit_as_error
from trainer.report.events import Evaluated, Event, Exported
from trainer.report.files import pieces_of
from trainer.spec.mapping import Mapping, Rule

EVALUATION_STEPS = 100_000
"""An episode that lasts this long is cut off."""
_EXPORT_STEPS = 250


class Player(Worker):
    @exit_as_error()
    def load(self, checkpoint: bytes) -> None:
        from ray.rllib.connectors.env_to_module import MeanStdFilter

        from trainer.job import saving, wiring

        self.env.close()
        self.runner = wiring.lone_runner(self._playing_config())
        self.modules = wiring.modules_of(self.runner)
        with saving.opened(checkpoint) as (folder, extras):
            for name, module in self.modules.items():
                module.restore_from_path(folder / saving.MODULES / name)
        sampled = {"num_env_steps_sampled_lifetime": extras.progress["env_steps"]}
        self.runner.set_state(extras.connectors | sampled)
        for connector in private.connectors_to_module(self.runner):
            if isinstance(connector, MeanStdFilter):
                private.stop_learning_statistics(connector)
        self.tap = self.runner.env.unwrapped.envs[0]

    def _playing_config(self) -> Any:
        from ray.tune.registry import register_env

        config, spec = self.config().get_evaluation_config_object(), self.spec
        exported = self.assignment.options.get("module")
        steps = _EXPORT_STEPS if exported else EVALUATION_STEPS
        options = {
            "several": bool(spec.mapping),
            "most_steps": steps,
            "takes_notes": bool(exported),
        }
        register_env("rlweb-tap", partial(_tapped, spec.recipe, options))
        if exported and spec.mapping:
            rules = (
                Rule(rule.agents, {exported: 1}) if exported in rule.weights else rule
                for rule in spec.mapping
            )
            config.multi_agent(policy_mapping_fn=Mapping(tuple(rules), 0))
        config.environment("rlweb-tap").env_runners(gym_env_vectorize_mode="sync")
        return config.env_runners(num_env_runners=0, num_gpus_per_env_runner=0)

    @exit_as_error()
    def play(self, seed: int, *, explore: bool = False) -> Any:
        import torch

        torch.manual_seed(seed)
        self.tap.set_wrapper_attr("next_seed", seed)
        (episode,) = self.runner.sample(num_episodes=1, explore=explore)
        self.runner.get_metrics()  # It holds on to each episode until then.
        return episode

    def evaluate(self, seed: int, *, explore: bool) -> Evaluated:
        from trainer.job.episodes import whole

        finished = whole(self.play(seed, explore=explore), {}, self.tap)
        return Evaluated(seed=seed, episode=record_of(finished, 0, evaluation=True))

    def export(self) -> Iterator[Event]:
        from trainer.job.export import exporting

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "policy.onnx")
            findings = exporting.export(self, self.assignment.options["module"], path)
            sent = yield from pieces_of(path)
        yield Exported(file=sent, **findings)


def _tapped(recipe: Recipe, options: dict[str, Any], env_config: Any) -> Any:
    from trainer.envs.adapters import for_rllib
    from trainer.envs.tap import Tap

    return Tap(for_rllib(recipe.make(env_config)), **options)
