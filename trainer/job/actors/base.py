"""The base of every job's actor. It imports RLlib, builds the environment and finds its agents."""

from __future__ import annotations

import gc
import json
import zipfile
from typing import TYPE_CHECKING, Any

from trainer.envs.agents import Agent, agents_in
from trainer.job.actors.transfer import FileTransfer
from trainer.report.events import AgentsSeen, Assignment, FileRequest
from trainer.spec.building.datasets import DataSet, named_in
from trainer.spec.model import Spec
from trainer.spec.observations import CHANNELS
from trainer.spec.paths import changed
from trainer.user_code import exit_as_error

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig

_MAX_DESCRIPTION_BYTES = 2_000_000
"""The limit on the agents' description for the editor. A large Box may list each of its bounds."""
_PIPELINE = "env_to_module_connector/class_and_ctor_args.pkl"
"""The file in a checkpoint that names the class of each connector."""


class BaseActor(FileTransfer):
    """RLlib is imported inside its methods: the driver imports this class, and must stay quick."""

    @exit_as_error()
    def setup(self, assignment: Assignment) -> AgentsSeen:
        # Importing torch and RLlib makes 700,000 objects that live for ever. Kept from the
        # collector, they cost nothing now, and nothing at each full collection during training.
        gc.disable()
        from trainer.job import wiring

        gc.freeze()
        gc.set_threshold(20_000)  # Sampling makes many short-lived objects, and few cycles.
        gc.enable()
        self.assignment, self.spec = assignment, Spec(assignment.spec)
        self.datasets = {name: DataSet(**fields) for name, fields in assignment.datasets.items()}
        if missing := set(named_in(self.spec).values()) - self.datasets.keys():
            raise LookupError(f"The data set {missing.pop()} is no longer registered.")
        for _, named in self.spec.code_names:
            named.verify()
        self.env = wiring.make_env(self.spec)
        self.agents = agents_in(self.env)
        self.spec = self.spec.among(self.agents)
        return AgentsSeen(agents=_described(self.agents))

    def match_image_layout(self, checkpoint: FileRequest) -> None:
        """Leaves an image's axes as they are, if the checkpoint's network was trained so."""
        with zipfile.ZipFile(self.received[checkpoint]) as packed:
            pipelines = [
                packed.read(name) for name in packed.namelist() if name.endswith(_PIPELINE)
            ]
        if not any(b"MoveChannelsLast" in pipeline for pipeline in pipelines):
            self.spec = Spec(changed(self.spec.data, {CHANNELS: "last"})).among(self.agents)

    def job_config(self) -> AlgorithmConfig:
        from trainer.job import wiring

        return wiring.job_config(self.spec, self.assignment.seed, self.datasets, self.agents)


def _described(agents: tuple[Agent, ...]) -> list[dict[str, Any]]:
    try:
        described = [agent.to_data() for agent in agents]
    except TypeError:  # A kind of space that only a network of the user's own could take.
        return []
    return described if len(json.dumps(described)) < _MAX_DESCRIPTION_BYTES else []
