"""Plays the same calls on RLlib's env runner and on a fast one, and compares all that results."""

import logging
import math

import numpy as np
import torch
from hypothesis import Phase, settings
from hypothesis import strategies as st
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer
from ray.rllib.utils.metrics.stats import StatsBase

from trainer.fast import sampling

FRAGMENTS = [{"num_timesteps": steps} for steps in (1, 3, 2, 17, 1, 9)]
CALLS = st.lists(
    st.one_of(
        st.fixed_dictionaries({"num_timesteps": st.integers(1, 4)}),
        st.fixed_dictionaries(
            {"num_timesteps": st.integers(0, 25)},
            optional={"force_reset": st.booleans()},
        ),
        st.fixed_dictionaries({"num_episodes": st.integers(1, 3), "explore": st.booleans()}),
        st.just({}),
    ),
    min_size=3,
    max_size=6,
)


def examples(count):
    """Leaves out shrinking, which would take minutes."""
    return settings(max_examples=count, phases=[Phase.generate], report_multiple_bugs=False)


def runner_of(config):
    runner_class = MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner
    return runner_class(config=config, worker_index=0)


def plain(value):
    """Returns a value that equals another's only if types, shapes and contents all agree."""
    if isinstance(value, SingleAgentEpisode | MultiAgentEpisode):
        is_single = isinstance(value, SingleAgentEpisode)
        fields = {n: getattr(value, n) for n in value.__slots__} if is_single else _fields(value)
        for name in ("id_", "multi_agent_episode_id", "_start_time", "_last_step_time"):
            fields[name] = fields.get(name) is None
        return plain(fields)
    if isinstance(value, InfiniteLookbackBuffer):
        return plain(vars(value))
    if isinstance(value, StatsBase):
        return plain(float(value.peek()))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.tolist()
    return "nan" if isinstance(value, float) and math.isnan(value) else value


def _fields(episode):
    names = getattr(episode, "__slots__", None) or vars(episode)
    return {name: getattr(episode, name, None) for name in names}


def _without_clocks(metrics):
    """Keeps only whether each time was measured. The replaced connectors have no timers."""
    return {
        name: _without_clocks(value)
        if isinstance(value, dict)
        else any(word in name for word in ("time_", "timer", "_sec_")) or name == "sample" or value
        for name, value in metrics.items()
        if name != "timers"
    }


def history(config, calls, *, fast):
    runner = runner_of(config.debugging(seed=5))
    if not config.is_multi_agent:
        runner.env.action_space.seed(0)
    if fast:
        sampling.install(runner)
    events, ids = [], {}
    for number, call in enumerate(calls):
        runner.set_state({"num_env_steps_sampled_lifetime": 10 * number})
        runner._weights_seq_no = number
        chunks = runner.sample(**call)
        events += [plain(chunks), [ids.setdefault(chunk.id_, len(ids)) for chunk in chunks]]
        if number % 2:
            # As Ray calls it on a remote runner.
            events.append(plain(_without_clocks(type(runner).get_metrics(runner))))
    events.append(plain(runner._ongoing_episodes))
    events.append(plain(runner.get_state(not_components="rl_module")))
    events += [plain(getattr(callback, "seen", None)) for callback in runner._callbacks]
    events.append((torch.rand(1).item(), np.random.random()))
    return events


def assert_same_as_rllib(config, calls=FRAGMENTS):
    logging.disable(logging.ERROR)
    try:
        expected, got = history(config, calls, fast=False), history(config, calls, fast=True)
    finally:
        logging.disable(logging.NOTSET)
    _assert_equal(got, expected, "events")


def _assert_equal(ours, rllibs, path):
    """Names the first place that differs by more than NumPy's and torch's rounding does."""
    if ours == rllibs:
        return
    if isinstance(ours, dict) and isinstance(rllibs, dict) and ours.keys() == rllibs.keys():
        for key in ours:
            _assert_equal(ours[key], rllibs[key], f"{path}/{key}")
    elif isinstance(ours, list | tuple) and type(ours) is type(rllibs) and len(ours) == len(rllibs):
        for index, pair in enumerate(zip(ours, rllibs, strict=True)):
            _assert_equal(*pair, f"{path}/{index}")
    else:
        are_floats = isinstance(ours, float) and isinstance(rllibs, float)
        is_close = are_floats and math.isclose(ours, rllibs, rel_tol=1e-4, abs_tol=1e-4)
        assert is_close, f"At {path}, {ours!r:.500} is not RLlib's {rllibs!r:.500}."
