import os
import random
import resource
import statistics
import subprocess
import time
from contextlib import ExitStack

import gymnasium
import psutil
import pytest
import ray
import torch

from tests.builders import RELAY
from tests.installation import wait_for
from trainer.diagnostics import random_baseline
from trainer.envs import registry


class Counting(gymnasium.Env):
    """Its episodes have three steps, and the nth pays n for each."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)
    episodes = 0

    def __init__(self, on_step=lambda: None):
        self.on_step = on_step

    def reset(self, **_):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.on_step()
        Counting.episodes += not self.steps
        self.steps += 1
        return 0, Counting.episodes, self.steps == 3, False, {}


def test_it_gives_the_mean_and_spread_of_whole_episodes_and_leaves_no_trace(capfd):
    state = random.getstate()
    metrics = random_baseline.play(lambda: Counting(lambda: print(random.random(), flush=True)))
    returns = [3 * number for number in range(1, metrics["random_play/episodes"] + 1)]
    assert len(returns) >= random_baseline.FEWEST_EPISODES
    assert metrics["random_play/return_mean"] == statistics.mean(returns)
    assert metrics["random_play/return_std"] == statistics.stdev(returns)
    assert (Counting.episodes, random.getstate(), capfd.readouterr().out) == (0, state, "")


def test_several_agents_returns_are_summed_as_the_runs_are():
    game, returns = registry.make(RELAY, {}), 0
    game.reset(seed=0)
    while game.agents:
        returns += sum(game.step(dict.fromkeys(game.agents, 0))[1].values())
    metrics = random_baseline.play(lambda: registry.make(RELAY, {}))
    assert (
        abs(metrics["random_play/return_mean"] - returns) <= 3 * metrics["random_play/return_std"]
    )


@pytest.mark.parametrize(
    "fault",
    [lambda: 1 / 0, lambda: os._exit(1), lambda: ray.put(1), lambda: time.sleep(600)],
    ids=["raises", "exits", "calls Ray", "hangs"],
)
def test_an_environment_that_fails_gives_no_baseline(fault, monkeypatch):
    monkeypatch.setattr(random_baseline, "TIMEOUT_S", 1)
    assert random_baseline.play(lambda: Counting(fault)) == {}
    assert not ray.is_initialized()


@pytest.mark.parametrize("has_own_session", [False, True])
@pytest.mark.parametrize("on_step", [lambda: None, lambda: 1 / 0], ids=["plays", "raises"])
def test_what_the_environment_has_started_ends_with_it(tmp_path, has_own_session, on_step):
    def make():
        simulator = subprocess.Popen(["sleep", "600"], start_new_session=has_own_session)
        (tmp_path / "pid").write_text(str(simulator.pid))
        return Counting(on_step)

    def has_ended():
        try:
            return psutil.Process(int((tmp_path / "pid").read_text())).status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    random_baseline.play(make)
    wait_for(has_ended, "its simulator to end")


def test_the_place_in_a_file_that_the_run_has_open_stays(tmp_path):
    (tmp_path / "prices").write_bytes(b"0123456789")
    with (tmp_path / "prices").open("rb", buffering=0) as prices:
        random_baseline.play(lambda: Counting(lambda: prices.read(1)))
        assert prices.read(1) == b"0"


def test_a_process_with_over_a_thousand_open_files_gets_a_baseline():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        assert random_baseline.play(Counting)


def test_a_run_that_cannot_fork_goes_without(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert random_baseline.play(Counting) == {}


def test_an_environment_may_use_torch_after_its_parent_has_with_several_threads():
    threads, numbers = torch.get_num_threads(), torch.ones(200_000)
    torch.set_num_threads(2)
    try:
        numbers.exp()
        assert random_baseline.play(lambda: Counting(numbers.exp))
    finally:
        torch.set_num_threads(threads)
