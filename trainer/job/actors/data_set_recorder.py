"""The actor that plays a checkpoint, and writes what one module saw and did as a data set.

Observations are the environment's own, since an offline run has none of the checkpoint's
connectors. Actions are those that the environment was given, as a module would have to give them:
counted from 0, flat, and scaled to between -1 and 1 where they have bounds.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trainer.envs import actions, spaces
from trainer.envs.agents import SINGLE_AGENT, Agent
from trainer.envs.interfaces import Space
from trainer.envs.wrappers.transitions import Transition, Transitions
from trainer.job.actors.player import Player
from trainer.report.calls import FileRequest
from trainer.report.events import MAX_DATA_SET_BYTES, DataSetRecorded
from trainer.report.files import Outgoing, parts_of
from trainer.report.job_kinds import DataSetOptions
from trainer.user_code import CodeError

if TYPE_CHECKING:
    import pyarrow

_LIMIT = f"{MAX_DATA_SET_BYTES // 10**6} MB"


class DataSetRecorder(Player):
    def load(self, checkpoint: FileRequest, *, as_trained: bool = True) -> None:
        super().load(checkpoint, as_trained=as_trained)
        self._options = self.assignment.options_as(DataSetOptions)
        self._agent = self._agents_of(self._options.module)[0]
        """One of the agents that the module plays. All of them have the same spaces."""
        self._tables: list[pyarrow.Table] = []
        self._returns: list[float] = []
        self._bytes = 0
        self._note = ""

    def record(self, seed: int) -> bool:
        """Plays an episode and keeps its steps. Returns False if the data set had no room."""
        self.playback.set_wrapper_attr("transitions", transitions := Transitions())
        episode: Any = self.play(seed, explore=self._options.explore)
        played = [
            steps
            for agent, steps in transitions.by_agent().items()
            if agent == SINGLE_AGENT or episode.module_for(agent) == self._options.module
        ]
        first = len(self._tables)
        tables = [_table(self._agent, steps, first + n) for n, steps in enumerate(played)]
        self._bytes += sum(table.nbytes for table in tables)
        if self._bytes > MAX_DATA_SET_BYTES:
            if not self._tables:
                raise CodeError(f"One episode takes more than a data set's limit of {_LIMIT}.")
            kept = seed - self._options.seed
            self._note = f"It reached the limit of {_LIMIT} after episode {kept:,}."
            return False
        self._tables += tables
        self._returns += [sum(step.reward for step in steps) for steps in played]
        return True

    def finish(self) -> Iterator[Outgoing]:
        import pyarrow.parquet

        if not self._tables:
            raise CodeError(f"{self._options.module} took no step in these episodes. Play more.")
        table = pyarrow.concat_tables(self._tables)
        # RLlib takes its batches in the file's order, and steps that follow each other are alike.
        table = table.take(np.random.default_rng(self._options.seed).permutation(len(table)))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "steps.parquet")
            pyarrow.parquet.write_table(table, path)
            sent = yield from parts_of(path)
        observed, acted = self._agent.observation_space, _acting_space(self._agent)
        mean = float(np.mean(self._returns))
        yield DataSetRecorded(
            file=sent,
            columns=table.column_names,
            steps=len(table),
            episodes=len(self._tables),
            return_mean=mean if math.isfinite(mean) else None,
            observations=spaces.outline_of(observed),
            actions=spaces.outline_of(acted),
            packed=[
                name for name, space in (("obs", observed), ("actions", acted)) if _nests(space)
            ],
            note=self._note,
        )


def _acting_space(agent: Agent) -> Space:
    return actions.module_space(agent.action_space)


def _table(agent: Agent, steps: Sequence[Transition], number: int) -> pyarrow.Table:
    """Returns one agent's episode, in the columns that RLlib reads and two that order the rows."""
    import pyarrow

    observed, acted = agent.observation_space, _acting_space(agent)
    encoded = (actions.encode(agent.action_space, acted, step.action) for step in steps)
    return pyarrow.table(
        {
            "obs": _column(observed, [step.observation for step in steps]),
            "actions": _column(acted, [actions.normalize(acted, action) for action in encoded]),
            "rewards": np.array([step.reward for step in steps], np.float32),
            "new_obs": _column(observed, [step.next_observation for step in steps]),
            "terminateds": [step.terminated for step in steps],
            "truncateds": [step.truncated for step in steps],
            "episode": np.full(len(steps), number),
            "t": np.arange(len(steps)),
        }
    )


def _nests(space: Space) -> bool:
    """Returns whether its elements are more than a number or a vector."""
    return not isinstance(space, spaces.ARRAYS) or len(space.shape or ()) > 1


def _column(space: Space, values: Sequence[Any]) -> pyarrow.Array:
    """What nests is packed as RLlib packs it, since Ray Data would not give it back as it was."""
    import pyarrow
    from ray.rllib.utils.compression import pack

    if _nests(space):
        return pyarrow.array([pack(spaces.as_batched(space, value)) for value in values])
    dtype = np.float32 if np.dtype(space.dtype).kind == "f" else space.dtype
    array = np.asarray(values, dtype).reshape(len(values), *space.shape or ())
    return pyarrow.array(list(array) if space.shape else array)
