"""The data sets that offline algorithms learn from. A spec names them; it holds no path."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from gymnasium.spaces import Box

from trainer.envs.actions import module_space
from trainer.envs.agents import Agent
from trainer.envs.spaces import leaves_of, outline_of
from trainer.spec.fields.catalog import EVALUATION, MODEL, settings_of
from trainer.spec.fields.value_types import Schedule
from trainer.spec.model import Spec
from trainer.spec.problems import Problems, suggest

INPUT = "offline_data.input_"
READS_EPISODES = "offline_data.input_read_episodes"
UPDATES = "offline_data.dataset_num_iters_per_learner"
IGNORES_FINAL = "offline_data.ignore_final_observation"
OFFLINE_EVALUATION = "evaluation.offline_evaluation_interval"
SCHEMA = "offline_data.input_read_schema"
NORMALIZE_ACTIONS = "environment.normalize_actions"
_FOR_FILES = (
    SCHEMA,
    "offline_data.input_read_method_kwargs",
    "offline_data.input_compress_columns",
)
"""The settings that say how to read a file of someone else's making."""


class Recorded(TypedDict):
    """What the job that recorded a data set has told of it, in `events.DataSetRecorded`."""

    observations: str
    actions: str
    packed: list[str]


@dataclass(frozen=True)
class DataSet:
    path: str
    """For a recorded one, only the name that its file is downloaded under."""
    columns: dict[str, int | None]
    """Each with how many numbers its first row holds, where that is known."""
    recorded: Recorded | None = None
    """It is None for a data set that lies on the cluster's nodes, and not in rlweb's store."""

    @property
    def packed(self) -> list[str]:
        return self.recorded["packed"] if self.recorded else []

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
    how = f"{known} Record one on a checkpoint's page, or have an administrator register a file."
    if not spec.get(INPUT) and INPUT not in problems.errors:
        problems.error(INPUT, f"{spec.algorithm} learns from a data set; name one. {how}")
    for path, name in named_in(spec).items():
        if datasets is None:
            problems.warn(path, f"Not checked: {name} must be registered where this is launched.")
        elif name not in datasets:
            problems.error(path, f"There is no data set {name}.{suggest(name, datasets)} {how}")
        else:
            _check_layout(spec, agents, name, datasets[name], problems)
    evaluated = named_in(spec).get(EVALUATION) or spec.get(INPUT)
    data = (datasets or {}).get(evaluated)
    if data and data.recorded and spec.get(OFFLINE_EVALUATION):
        message = (
            f"RLlib's offline evaluation reads only files, and {evaluated} is in rlweb's store. "
            "Download it, and have an administrator register the file."
        )
        problems.error(OFFLINE_EVALUATION, message, {OFFLINE_EVALUATION: None})
    if not spec.get(UPDATES) and UPDATES not in problems.errors and _has_schedule(spec):
        message = "A schedule needs this: without it, RLlib's count of steps is not the run's."
        problems.error(UPDATES, message, {UPDATES: 20})


def _has_schedule(spec: Spec) -> bool:
    settings = settings_of(spec.algorithm)
    return any(
        path in settings and isinstance(settings[path].kind, Schedule) and type(value) is list
        for path, value in spec.values.items()
    )


def _check_layout(
    spec: Spec, agents: Sequence[Agent], name: str, data: DataSet, problems: Problems
) -> None:
    if spec.get(READS_EPISODES, data.holds_episodes) != data.holds_episodes:
        rows = "whole episodes" if data.holds_episodes else "single steps"
        problems.error(READS_EPISODES, f"The rows of {name} are {rows}.", {READS_EPISODES: None})
    if data.holds_episodes:
        return
    if spec.effective(f"{MODEL}.use_lstm"):
        message = f"The rows of {name} are single steps, so an LSTM has nothing to remember."
        problems.warn(INPUT, f"{message} Give it a data set of whole episodes.")
    if data.recorded:
        _check_recorded(spec, agents, name, data.recorded, problems)
    schema = spec.get(SCHEMA, {})
    needed = ["obs", "actions", "rewards", "dones" if "dones" in data.columns else "terminateds"]
    if not spec.get(IGNORES_FINAL):
        needed.append("new_obs")
    elif spec.adapter.action_critics:
        message = f"Each row of {name} is one step, so the critics would see no next observation."
        problems.error(IGNORES_FINAL, message, {IGNORES_FINAL: None})
    if missing := [column for column in needed if schema.get(column, column) not in data.columns]:
        has = f"It has {', '.join(list(data.columns)[:20])}"
        problems.error(SCHEMA, f"{name} lacks {', '.join(missing)}. {has}; say which is which.")
    size = data.columns.get(schema.get("obs", "obs"))
    for space in (agent.observation_space for agent in agents):
        if size and isinstance(space, Box) and size != math.prod(space.shape):
            sizes = f"{name} has observations of {size} numbers, and {spec.env}"
            problems.error(INPUT, f"{sizes} of {math.prod(space.shape)}.")


def _check_recorded(
    spec: Spec, agents: Sequence[Agent], name: str, recorded: Recorded, problems: Problems
) -> None:
    for agent in agents[:1]:
        acted = module_space(agent.action_space)
        for noun, theirs, ours in (
            ("observations", recorded["observations"], outline_of(agent.observation_space)),
            ("actions", recorded["actions"], outline_of(acted)),
        ):
            if theirs != ours:
                problems.error(INPUT, f"{name} has {noun} of {theirs}, and {spec.env} of {ours}.")
        boxes = [part for _, part in leaves_of(acted) if isinstance(part, Box)]
        is_scaled = any(
            box.is_bounded() and ((box.low != -1).any() or (box.high != 1).any()) for box in boxes
        )
        if is_scaled and not spec.effective(NORMALIZE_ACTIONS):
            message = f"The actions in {name} are scaled to between -1 and 1, so this must be on."
            problems.error(NORMALIZE_ACTIONS, message, {NORMALIZE_ACTIONS: None})
    for path in (path for path in spec.values if path.startswith(_FOR_FILES)):
        problems.error(path, f"rlweb itself reads {name}, which it recorded.", {path: None})
