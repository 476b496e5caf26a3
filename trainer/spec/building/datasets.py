"""The data sets that offline algorithms learn from. A spec names them; it holds no path."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gymnasium.spaces import Box

from trainer.envs.agents import Agent
from trainer.spec.fields.catalog import EVALUATION
from trainer.spec.model import Spec
from trainer.spec.problems import Problems, suggest

INPUT = "offline_data.input_"
READS_EPISODES = "offline_data.input_read_episodes"
SCHEMA = "offline_data.input_read_schema"


@dataclass(frozen=True)
class DataSet:
    path: str
    columns: dict[str, int | None]
    """Each with how many numbers its first row holds, where that is known."""

    @property
    def holds_episodes(self) -> bool:
        """Whether it has the column in which RLlib records whole episodes."""
        return "item" in self.columns


DataSets = Mapping[str, DataSet]


def named_in(spec: Spec) -> dict[str, str]:
    """Returns the names of the spec's data sets, by the path of the setting that holds each."""
    names = {INPUT: spec.get(INPUT), EVALUATION: (spec.get(EVALUATION) or {}).get("input_")}
    return {path: name for path, name in names.items() if name and spec.is_offline}


def check_data(
    spec: Spec, agents: Sequence[Agent], datasets: DataSets | None, problems: Problems
) -> None:
    """Checks the spec's data sets.

    If `datasets` is None, the spec is meant for another installation.
    """
    known = f"Registered: {', '.join(list(datasets)[:8])}." if datasets else "None is registered."
    how = f"{known} An administrator adds them in the admin panel."
    if not spec.get(INPUT) and INPUT not in problems.errors:
        problems.error(INPUT, f"{spec.algorithm} learns from a data set; name one. {how}")
    for path, name in named_in(spec).items():
        if datasets is None:
            problems.warn(path, f"Not checked: {name} must be registered where this is launched.")
        elif name not in datasets:
            problems.error(path, f"There is no data set {name}.{suggest(name, datasets)} {how}")
        else:
            _check_layout(spec, agents, name, datasets[name], problems)


def _check_layout(
    spec: Spec, agents: Sequence[Agent], name: str, data: DataSet, problems: Problems
) -> None:
    if spec.get(READS_EPISODES, data.holds_episodes) != data.holds_episodes:
        rows = "whole episodes" if data.holds_episodes else "single steps"
        problems.error(READS_EPISODES, f"The rows of {name} are {rows}.", {READS_EPISODES: None})
    if data.holds_episodes:
        return
    if spec.effective("training.beta"):
        message = f"The rows of {name} are single steps, so {spec.algorithm} sees no returns."
        problems.warn(INPUT, f"{message} Give it a data set of whole episodes.")
    schema = spec.get(SCHEMA, {})
    needed = ["obs", "actions", "rewards", "dones" if "dones" in data.columns else "terminateds"]
    if not spec.get("offline_data.ignore_final_observation"):
        needed.append("new_obs")
    if missing := [column for column in needed if schema.get(column, column) not in data.columns]:
        has = f"It has {', '.join(list(data.columns)[:20])}"
        problems.error(SCHEMA, f"{name} lacks {', '.join(missing)}. {has}; say which is which.")
    size = data.columns.get(schema.get("obs", "obs"))
    for space in (agent.observation_space for agent in agents):
        if size and isinstance(space, Box) and size != math.prod(space.shape):
            sizes = f"{name} has observations of {size} numbers, and {spec.env}"
            problems.error(INPUT, f"{sizes} of {math.prod(space.shape)}.")
