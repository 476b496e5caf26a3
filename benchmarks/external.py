"""What a served policy costs: a call, a batched call, and memory over many episodes."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import torch

from benchmarks.harness import running_rlweb
from tests.installation import preset
from trainer.external import PolicyClient
from trainer.job import wiring
from trainer.spec.validation.checking import check

ROUNDS, CALLS, WIDTH = 40, 50, 64
EPISODES, MARKS = 100_000, 5
SEEN = np.array([0.01, -0.02, 0.03, 0.04], np.float32)


def medians(**calls: Callable[[], Any]) -> dict[str, float]:
    """In microseconds. Each kind has its turn in each round."""
    taken: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            for _ in range(CALLS if name != "batched" else CALLS // 10):
                began = time.perf_counter()
                call()
                taken[name].append(time.perf_counter() - began)
    return {name: 1e6 * median(each) for name, each in taken.items()}


def bare_forward(spec: dict[str, Any]) -> Callable[[], Any]:
    torch.set_num_threads(1)
    checked = check(spec)
    module = wiring.lone_runner(
        wiring.job_config(checked.valid_spec(), 0, {}, checked.agents)
    ).module
    batch = {"obs": torch.from_numpy(SEEN[None])}
    return torch.inference_mode()(lambda: module.forward_exploration(batch))


def speed(client: PolicyClient, forward: Callable[[], Any]) -> None:
    one, *many = (client.start_episode() for _ in range(1 + WIDTH))
    observations = dict.fromkeys(many, SEEN)
    found = medians(
        empty=client.ping,
        forward=forward,
        single=lambda: client.get_action(one, SEEN),
        batched=lambda: client.get_actions(observations),
    )
    print(", ".join(f"{name} {each:,.0f} µs" for name, each in found.items()))
    least = found["empty"] + found["forward"]
    print(f"get_action / (empty + forward): {found['single'] / least:.2f}")
    print(f"Steps per second, batched / single: {WIDTH * found['single'] / found['batched']:.1f}")


def play(client: PolicyClient, episodes: int) -> None:
    """Of two steps. Every tenth is abandoned."""
    for _ in range(episodes // 250):
        names = [each["episode_id"] for each in client.batch([{"call": "start_episode"}] * 250)]
        for _ in range(2):
            client.get_actions(dict.fromkeys(names, SEEN), dict.fromkeys(names, 1.0))
        client.batch(
            {"call": "end_episode", "episode_id": e, "observation": SEEN} for e in names[25:]
        )


def main() -> None:
    spec = preset("ppo-external", seed=0, stop={})
    spec["external"]["episode_timeout_s"] = 5
    with running_rlweb() as rlweb:
        address = rlweb.wait(pk := rlweb.launch(spec), lambda run: run["external"])["external"]
        client = PolicyClient(address["url"], key=address["key"])
        speed(client, bare_forward(spec))
        actors = {
            name: rlweb.processes(f"ray::{name}")[0] for name in ("PolicyServer", "AlgorithmActor")
        }
        for mark in range(1, MARKS + 1):
            play(client, EPISODES // MARKS)
            sizes = (
                f"{name} {each.memory_info().rss / 2**20:,.0f} MB" for name, each in actors.items()
            )
            print(f"After {mark * EPISODES // MARKS:,} episodes: {', '.join(sizes)}", flush=True)
        print(rlweb.run(pk)["clients"])


if __name__ == "__main__":
    main()
