"""The actor that finds out what a source builds, without training it."""

from contextlib import closing
from typing import Any

from trainer.envs.agents import agents_in
from trainer.envs.checks.figures import RecordedPlay
from trainer.envs.interfaces import RawEnv
from trainer.job.actors.base import BaseActor, described, import_rllib
from trainer.job.actors.env_check import time_limit
from trainer.report.calls import Assignment
from trainer.report.events import SourceRead
from trainer.spec.blocks.diagnosis import RANDOM_BASELINE
from trainer.spec.blocks.source import Source
from trainer.spec.building.bundles import demand_of_config
from trainer.spec.model import Spec
from trainer.user_code import exit_as_error

_STEPS, _SECONDS, _PATIENCE_S = 2000, 0.5, 5


class SourceReader(BaseActor):
    def read(self, assignment: Assignment) -> SourceRead:
        import_rllib()
        from trainer.sources.capturing import capture
        from trainer.sources.describing import describe

        with time_limit("Reaching the source's Algorithm"):
            captured = capture(Source(**assignment.spec["source"]), assignment.variables)
        config, algorithm_class = captured.config, captured.algorithm_class
        self.source_config = config
        self._unplayed: RawEnv | None = None
        try:
            with time_limit("Building the environment"), exit_as_error():
                env = self.make_env()
                agents = described(agents_in(env))
                if Spec(assignment.spec).effective(RANDOM_BASELINE):
                    self._unplayed = env
                else:
                    env.close()
        except Exception as error:  # It may need a runner's GPU, or a value that Tune is to draw.
            print(f"The environment's agents are not known. {type(error).__name__}: {error}")
            agents = []
        return SourceRead(
            built=describe(config, algorithm_class, captured.search_spaces).model_dump(),
            demand=demand_of_config(config, algorithm_class).to_data(),
            agents=agents,
        )

    def play(self) -> list[dict[str, Any]]:
        """Returns each agent's figures. It plays briefly, since a launch may be waiting."""
        from trainer.envs.adapters import for_rllib

        if (env := self._unplayed) is None:
            return []
        with time_limit("Playing the environment", _PATIENCE_S), exit_as_error(), closing(env):
            random_play = RecordedPlay(for_rllib(env), agents_in(env), strict=False)
            random_play.play(_STEPS, _SECONDS)
            return [figures.model_dump() for figures in random_play.figures()]
