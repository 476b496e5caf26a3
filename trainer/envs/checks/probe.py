"""Learns an environment's agents and spaces by building it in a short-lived process.

It can also play it there at random. It needs a process of its own, because `env_config` can
make even a stock environment hang or crash.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from trainer import keys
from trainer.envs import registry
from trainer.envs.agents import Agent, agents_in
from trainer.envs.checks.figures import AgentFigures, RecordedPlay
from trainer.envs.checks.games import playable
from trainer.envs.recipe import Recipe

TIMEOUT_S = 20
_PLAY_TIMEOUT_S = 5
_PLAY_STEPS, _PLAY_SECONDS = 2000, 0.4
"""The limits of random play, for which the editor waits once for each environment."""

_ROOT = Path(__file__).parents[3]
_asking = threading.Lock()


@dataclass(frozen=True)
class Probe:
    """Holds the agents, or why the environment cannot be built, or neither after a timeout."""

    agents: tuple[Agent, ...] = ()
    error: str = ""


def probe(env_id: str, env_config: Mapping[str, Any], atari_size: int = 0) -> Probe:
    """Returns the agents of an installed environment. A package's is built only in a job."""
    registry.require(env_id)
    return _probe(json.dumps([env_id, atari_size, keys.encode(env_config)], sort_keys=True))


def play(
    env_id: str, env_config: Mapping[str, Any], atari_size: int = 0
) -> tuple[AgentFigures, ...]:
    """Returns what a moment of random play shows of an installed environment, if anything."""
    registry.require(env_id)
    return _play(json.dumps([env_id, atari_size, keys.encode(env_config), True], sort_keys=True))


@lru_cache(maxsize=256)
def _probe(request: str) -> Probe:
    reply = _ask(request)
    return Probe(tuple(map(Agent.from_data, reply["agents"])), reply["error"])


@lru_cache(maxsize=64)
def _play(request: str) -> tuple[AgentFigures, ...]:
    return tuple(AgentFigures(**figures) for figures in _ask(request).get("figures", ()))


def _ask(request: str) -> dict[str, Any]:
    with _asking:
        if _parent().poll() is not None:
            _parent.cache_clear()
        parent = _parent()
        assert parent.stdin
        assert parent.stdout
        print(request, file=parent.stdin, flush=True)
        return json.loads(parent.stdout.readline())


@cache
def _parent() -> "subprocess.Popen[str]":
    """Returns the process that has done the imports, and that forks for each probe.

    It exits when its input closes.
    """
    return subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        cwd=_ROOT,
        env=os.environ | {"SDL_VIDEODRIVER": "dummy"},
        start_new_session=True,
    )


def _serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Whatever an environment prints.
    registry.known_ids()
    for request in sys.stdin:
        # An environment may write files where it runs, as MuJoCo does its log.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            os.chdir(folder)
            reply = _in_a_fork(*json.loads(request))
            os.chdir(_ROOT)
        print(json.dumps(reply), file=replies, flush=True)


def _in_a_fork(
    env_id: str, atari_size: int, env_config: Mapping[str, Any], plays: bool = False
) -> dict[str, Any]:
    """Builds the environment in a child process, and returns the fields of a `Probe` or figures."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    work, patience = (_play_in, _PLAY_TIMEOUT_S) if plays else (_look_at, TIMEOUT_S)
    child = context.Process(target=work, args=(Recipe(env_id, atari_size), env_config, sender))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(patience) else {"agents": [], "error": ""}
    except EOFError:
        return {"agents": [], "error": "building it ended the process"}
    finally:
        child.kill()
        child.join()


def _look_at(recipe: Recipe, env_config: Mapping[str, Any], reply: Connection) -> None:
    """Builds the environment, and sends back its agents or the error."""
    try:
        env = recipe.make(keys.decode(env_config))
        reply.send({"agents": [agent.to_data() for agent in agents_in(env)], "error": ""})
    except Exception as error:
        reply.send({"agents": [], "error": f"{type(error).__name__}: {error}"})


def _play_in(recipe: Recipe, env_config: Mapping[str, Any], reply: Connection) -> None:
    """Sends back each agent's figures. An error ends the process, and is left for a job to show."""
    env = recipe.make(keys.decode(env_config))
    random_play = RecordedPlay(playable(env), agents_in(env), strict=False)
    random_play.play(_PLAY_STEPS, _PLAY_SECONDS)
    reply.send({"figures": [figures.model_dump() for figures in random_play.figures()]})


if __name__ == "__main__":
    _serve()
