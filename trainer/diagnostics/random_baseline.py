"""Plays a run's environment at random, for a return to hold the run's own against.

It plays in a fork that ends before the Algorithm is built. Whatever the environment does to its
process or writes in its folder, and if it crashes or hangs, the run is the same as without it.
"""

import json
import os
import signal
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import NoReturn

import psutil
import torch
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.env.env_context import EnvContext

from trainer import ray_internals
from trainer.diagnostics import names
from trainer.envs.adapters import for_rllib
from trainer.envs.agents import agents_in
from trainer.envs.checks.random_play import RandomPlay
from trainer.envs.interfaces import GymEnv, RawEnv
from trainer.outputs import scratch
from trainer.sources.environments import ConfigRecipe

MOST_EPISODES = 50
FEWEST_EPISODES = 5
USUAL_S = 0.1
LONGEST_S = 2
"""It plays beyond `USUAL_S` only to finish `FEWEST_EPISODES`."""
MOST_STEPS = 20_000
TIMEOUT_S = 20
_REPLY_BYTES = 4096


def play_in(config: AlgorithmConfig) -> dict[str, float]:
    """Plays the environment of a config that the user's code has built."""
    try:
        creator = ConfigRecipe(config.env).creator()  # The fork could not ask Tune's registry.
    except Exception:  # If that matters, RLlib says so next.
        return {}
    return play(
        partial(creator, EnvContext(config.env_config, 0, num_workers=config.num_env_runners))
    )


def play(make_env: Callable[[], RawEnv]) -> dict[str, float]:
    """Returns the baseline's metrics, or none if fewer than two episodes could be played."""
    reading, writing = os.pipe()
    with (
        os.fdopen(reading, "rb", buffering=0) as replies,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    ):
        try:
            with warnings.catch_warnings():  # A lock of another thread would hang only the child.
                warnings.simplefilter("ignore", DeprecationWarning)
                child = os.fork()
            if not child:
                _in_child(make_env, writing, Path(folder))
        except OSError:  # The node allows no further process, or has no memory for one.
            return {}
        finally:
            os.close(writing)
        try:
            return json.loads((wait([reading], TIMEOUT_S) and replies.read(_REPLY_BYTES)) or "{}")
        finally:
            _end(child)


def _end(child: int) -> None:
    """Kills the fork, and what its environment has started, in its group or in another."""
    with suppress(psutil.Error):
        for process in psutil.Process(child).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
    for kill in (os.killpg, os.kill):
        with suppress(OSError):
            kill(child, signal.SIGKILL)
    with suppress(ChildProcessError):
        os.waitpid(child, 0)


def _in_child(make_env: Callable[[], RawEnv], reply: int, folder: Path) -> NoReturn:
    metrics: dict[str, float] = {}
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(2 * TIMEOUT_S)  # It ends even if its parent has been killed.
        _let_go_of_files(but=reply)
        ray_internals.forbid_ray()
        torch.set_num_threads(1)  # It would wait for the threads of its parent's pool.
        scratch.move_into(folder)
        with closing(for_rllib(make_env())) as env:
            metrics = metrics_of(env)
    finally:
        try:
            os.write(reply, json.dumps(metrics).encode())
            time.sleep(TIMEOUT_S)  # Its children can be found only while it lives.
        finally:
            os._exit(0)


def _let_go_of_files(*, but: int) -> None:
    """Keeps the fork from its parent's log, sockets and places in open files."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - {but, nothing}:  # noqa: PTH208
        os.dup2(nothing, descriptor)


def metrics_of(env: GymEnv) -> dict[str, float]:
    player = RandomPlay(env, agents_in(env), strict=False)
    player.play(MOST_STEPS, LONGEST_S, is_enough=_is_enough)
    returns = [sum(by_agent.values()) for by_agent in player.returns]
    if len(returns) < 2:
        return {}
    return {
        names.RANDOM_RETURN: statistics.fmean(returns),
        names.RANDOM_SPREAD: statistics.stdev(returns),
        names.RANDOM_EPISODES: len(returns),
    }


def _is_enough(episodes: int, seconds: float) -> bool:
    return episodes >= (FEWEST_EPISODES if seconds > USUAL_S else MOST_EPISODES)
