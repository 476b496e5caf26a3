import os
import time

from trainer.envs import registry
from trainer.envs.checks import probe


def test_an_environment_that_hangs_or_crashes_takes_only_its_own_process(monkeypatch):
    monkeypatch.setattr(probe, "TIMEOUT_S", 0.2)
    monkeypatch.setattr(registry, "make", lambda *_: time.sleep(60))
    assert probe._in_a_fork("x", 0, {}) == {"agents": [], "error": ""}
    monkeypatch.setattr(probe, "TIMEOUT_S", 60)
    monkeypatch.setattr(registry, "make", lambda *_: os._exit(1))
    assert "ended the process" in probe._in_a_fork("x", 0, {})["error"]


def test_probing_goes_on_after_its_parent_process_has_died():
    probe._parent().kill()
    probe._parent().wait()
    (agent,) = probe.probe("FrozenLake-v1", {"map_name": "8x8", "is_slippery": False}).agents
    assert agent.observation_space.n == 64
