"""The base of every job's actor. It imports RLlib, builds the environment and finds its agents."""

from __future__ import annotations

import gc
import importlib
import json
import zipfile
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trainer.envs.agents import Agent, agents_in
from trainer.job.actors.transfer import FileTransfer
from trainer.job.garbage import collect_less
from trainer.report.calls import Assignment, FileRequest
from trainer.report.events import AgentsSeen
from trainer.spec.blocks.source import BuiltConfig, Source
from trainer.spec.building.datasets import DataSet, named_in
from trainer.spec.model import Spec
from trainer.spec.observations import CHANNELS
from trainer.spec.paths import changed
from trainer.user_code import exit_as_error

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig

    from trainer.envs.interfaces import RawEnv

_MAX_DESCRIPTION_BYTES = 2_000_000
"""The limit on the agents' description for the editor. A large Box may list each of its bounds."""
_PIPELINE = "env_to_module_connector/class_and_ctor_args.pkl"
"""The file in a checkpoint that names the class of each connector."""


class BaseActor(FileTransfer):
    """RLlib is imported inside its methods: the driver imports this class, and must stay quick."""

    source_config: AlgorithmConfig | None = None
    """What the spec's `source` builds, with the overrides. It is None for any other spec."""

    @exit_as_error()
    def setup(self, assignment: Assignment) -> AgentsSeen:
        import_rllib()
        from trainer.job import loading, own_functions

        self.assignment, self.spec = assignment, spec_of(assignment)
        self.datasets = {name: DataSet(**fields) for name, fields in assignment.datasets.items()}
        if self.spec.has_source:
            self._run_source()
        else:
            missing = set(named_in(self.spec).values()) - self.datasets.keys()
            if missing and self._reads_data:
                raise LookupError(f"The data set {missing.pop()} no longer exists.")
            loading.verify_names(self.spec)
        self.find_agents()
        self.spec = own_functions.with_drawn_modules(self.spec.among(self.agents), self.agents)
        return AgentsSeen(agents=described(self.agents))

    @property
    def _reads_data(self) -> bool:
        """A checkpoint can still be played once its run's data set is gone."""
        return not self.assignment.kind.declaration.uses_checkpoint

    def _run_source(self) -> None:
        from trainer.sources.capturing import capture
        from trainer.sources.matching import config_of_run

        data = self.assignment.spec
        self.captured = capture(Source(**data["source"]), self.assignment.variables)
        self.source_config = config_of_run(self.captured, self.spec.built, data.get("config", {}))

    def find_agents(self) -> None:
        self.env = self.make_env()
        self.agents = agents_in(self.env)

    def make_env(self, **overrides: object) -> RawEnv:
        """Builds the environment as the main process's own env runner would."""
        from trainer.job import source_wiring, wiring

        if self.source_config is not None:
            return source_wiring.make_env(self.source_config, **overrides)
        return wiring.make_env(self.spec, **overrides)

    def match_image_layout(self, checkpoint: FileRequest) -> None:
        """Leaves an image's axes as they are, if the checkpoint's network was trained so."""
        with zipfile.ZipFile(self.received[checkpoint]) as packed:
            pipelines = [
                packed.read(name) for name in packed.namelist() if name.endswith(_PIPELINE)
            ]
        if not any(b"MoveChannelsLast" in pipeline for pipeline in pipelines):
            self.spec = replace(self.spec, data=changed(self.spec.data, {CHANNELS: "last"}))

    def job_config(self) -> AlgorithmConfig:
        from trainer.job import source_wiring, wiring

        if self.source_config is not None:
            return source_wiring.job_config(self.source_config, self.assignment)
        datasets = self.datasets if self._reads_data else None
        return wiring.job_config(self.spec, self.assignment.seed, datasets, self.agents)


def spec_of(assignment: Assignment) -> Spec:
    return Spec(
        assignment.spec, built=BuiltConfig(**assignment.built) if assignment.built else None
    )


def import_rllib() -> None:
    """Imports RLlib with the collector off, since nearly all that this makes lives for ever."""
    gc.disable()
    importlib.import_module("trainer.job.wiring")
    collect_less()
    gc.enable()


def described(agents: tuple[Agent, ...]) -> list[dict[str, Any]]:
    try:
        described = [agent.to_data() for agent in agents]
    except TypeError:  # A kind of space that only a network of the user's own could take.
        return []
    return described if len(json.dumps(described)) < _MAX_DESCRIPTION_BYTES else []
