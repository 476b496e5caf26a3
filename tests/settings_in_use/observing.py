"""Trains tiny seeded runs as a job's main process does, and tells what each came to.

Hundreds of runs are needed, so all of a run's parts stay in this process and no Ray is started:
the object store is a plain reference, and a data set is read without Ray Data.
"""

import gc
import hashlib
import json
import logging
import re
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import gymnasium
import msgpack
import msgpack_numpy
import numpy as np
import ray
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.offline.offline_prelearner import OfflinePreLearner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import unflatten_dict

from tests.job.continuing import content_of, delivered
from trainer.job import inspection
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import Assignment
from trainer.spec.building.datasets import DataSet

_COUNT = re.compile(r"num_env_steps_(sampled|trained)_lifetime$")
DATASETS = {"recorded": DataSet("recorded.parquet", {"item": None})}


@dataclass(frozen=True)
class Outcome:
    """Two are equal if the learner and the runners did the same."""

    weights: dict[str, str]
    """A digest of each module's tensors."""
    episodes: str
    counts: dict[str, float]
    metrics: dict[str, float] = field(compare=False)
    shown: dict[str, Any] = field(compare=False)
    first_weights: dict[str, str] = field(compare=False)
    checkpoint: bytes = field(compare=False, repr=False)


class _Reference:
    def __init__(self, value):
        self.value = value


def _get(references, **_):
    return list(map(_get, references)) if isinstance(references, list) else references.value


class _Recorded:
    """Gives RLlib's own pre-learner an episode of random actions."""

    def __init__(self, config):
        self.config, self.iter_batches_kwargs = config, {}
        env = gymnasium.make(config.env, max_episode_steps=30)
        env.action_space.seed(0)
        episode = SingleAgentEpisode()
        episode.add_env_reset(env.reset(seed=0)[0])
        while not episode.is_done:
            action = env.action_space.sample()
            observation, reward, terminated, truncated, _ = env.step(action)
            episode.add_env_step(
                observation, action, reward, terminated=terminated, truncated=truncated
            )
        self.item = msgpack.packb(episode.to_numpy().get_state(), default=msgpack_numpy.encode)

    def sample(self, **_):
        state = self.learner_handles[0].get_state(components="rl_module")["rl_module"]
        prelearner = OfflinePreLearner(
            config=self.config,
            spaces=self.spaces["__env__"],
            module_spec=self.module_spec,
            module_state=state,
        )
        prelearner.episode_buffer.rng = np.random.default_rng(0)
        batches = unflatten_dict(prelearner({"item": [self.item]}))
        steps = self.config.train_batch_size_per_learner
        return MultiAgentBatch({name: SampleBatch(b) for name, b in batches.items()}, steps)


@contextmanager
def in_one_process():
    stand_ins = {
        "ray.put": _Reference,
        "ray.get": _get,
        "ray.ObjectRef": _Reference,
        "ray.rllib.offline.offline_data.OfflineData": _Recorded,
        "trainer.job.inspection.actors": lambda algorithm: [],
        # A job keeps its one Algorithm from the collector. Here that would keep hundreds.
        "gc.freeze": gc.collect,
    }
    interval = sys.getswitchinterval()
    # IMPALA's learner thread then runs only while the main thread waits for it.
    sys.setswitchinterval(1000)
    logging.disable(logging.WARNING)
    try:
        with ExitStack() as stack:
            for name, stand_in in stand_ins.items():
                stack.enter_context(mock.patch(name, stand_in))
            yield
    finally:
        logging.disable(logging.NOTSET)
        sys.setswitchinterval(interval)
    assert not ray.is_initialized()


def observe(data, checkpoint=None, *, iterations=2, datasets=DATASETS):
    """Trains a checked spec, as a fork if a checkpoint is given."""
    seed = data["config"].get("debugging", {}).get("seed", 0)
    datasets = {name: vars(dataset) for name, dataset in datasets.items()}
    given = {"bundles": [], "strategy": "PACK", "datasets": datasets, "is_fork": bool(checkpoint)}
    process = AlgorithmActor()
    process.setup(Assignment(spec=data, seed=seed, **given))
    try:
        started = process.build([], delivered(process, checkpoint))
        if (buffer := process.algorithm.local_replay_buffer) is not None:
            buffer.rng = np.random.default_rng(0)
        first_weights = _weights(process.algorithm)
        events = [event for _ in range(iterations) for event in process.train()]
        weights, metrics = _weights(process.algorithm), events[-1].metrics
        saved = content_of(process.save())
    finally:
        if hasattr(process, "algorithm"):
            process.algorithm.stop()
    episodes = [e.model_dump() for event in events for e in getattr(event, "episodes", ())]
    return Outcome(
        weights=weights,
        episodes=hashlib.sha256(json.dumps(episodes).encode()).hexdigest(),
        counts={name: value for name, value in metrics.items() if _COUNT.search(name)},
        metrics=metrics,
        shown=started.config,
        first_weights=first_weights,
        checkpoint=saved,
    )


def _weights(algorithm):
    def digest(module):
        # A target network that follows a frozen one still gathers rounding errors.
        tensors = [t for name, t in module.named_parameters() if not re.search("target|_old", name)]
        return hashlib.sha256(b"".join(t.detach().numpy().tobytes() for t in tensors)).hexdigest()

    def of_learner(learner):
        return {name: digest(module) for name, module in learner.module.items()}

    return inspection.answers(algorithm.learner_group.foreach_learner(of_learner))[0]
