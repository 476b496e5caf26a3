"""Learns an environment's agents and spaces by building it in a short-lived process.

A process of its own, because `env_config` can make even a stock environment hang or crash.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from trainer.envs import registry
from trainer.envs.agents import Agent, agents_in

TIMEOUT_S = 20


@dataclass(frozen=True)
class Probe:
    """The agents, or why the environment cannot be built; neither if it took too long."""

    agents: tuple[Agent, ...] = ()
    error: str = ""


def probe(env_id: str, env_config: Mapping[str, Any]) -> Probe:
    return _probe(json.dumps([env_id, env_config], sort_keys=True))


@lru_cache(maxsize=256)
def _probe(request: str) -> Probe:
    try:
        done = subprocess.run(
            [sys.executable, "-m", __name__],
            input=request,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
            cwd=Path(__file__).parents[2],
            env=os.environ | {"SDL_VIDEODRIVER": "dummy"},
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Probe()
    if done.returncode:
        return Probe(error=f"building it ended the process (exit status {done.returncode})")
    reply = json.loads(done.stdout.splitlines()[-1])
    return Probe(tuple(map(Agent.from_data, reply["agents"])), reply["error"])


def _look_at(env_id: str, env_config: Mapping[str, Any]) -> dict[str, Any]:
    try:
        env = registry.make(env_id, env_config)
        env.reset(seed=0)
        return {"agents": [agent.to_data() for agent in agents_in(env)], "error": ""}
    except Exception as error:
        return {"agents": [], "error": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        seen = _look_at(*json.load(sys.stdin))
    print("\n" + json.dumps(seen))
