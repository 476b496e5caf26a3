"""The actor that finds out what a source builds, without training it."""

from trainer.envs.agents import agents_in
from trainer.job.actors.base import BaseActor, described, import_rllib
from trainer.job.actors.env_check import time_limit
from trainer.report.calls import Assignment
from trainer.report.events import SourceRead
from trainer.spec.blocks.source import Source
from trainer.spec.building.bundles import demand_of_config
from trainer.user_code import exit_as_error


class SourceReader(BaseActor):
    def read(self, assignment: Assignment) -> SourceRead:
        import_rllib()
        from trainer.sources.capturing import capture
        from trainer.sources.describing import describe

        with time_limit("Reaching the source's Algorithm"):
            captured = capture(Source(**assignment.spec["source"]))
        config, algorithm_class = captured.config, captured.algorithm_class
        self.source_config = config
        try:
            with time_limit("Building the environment"), exit_as_error():
                env = self.make_env()
                agents = described(agents_in(env))
                env.close()
        except Exception as error:  # It may need a runner's GPU, or a value that Tune is to draw.
            print(f"The environment's agents are not known. {type(error).__name__}: {error}")
            agents = []
        return SourceRead(
            built=describe(config, algorithm_class, captured.search_spaces).model_dump(),
            demand=demand_of_config(config, algorithm_class).to_data(),
            agents=agents,
        )
