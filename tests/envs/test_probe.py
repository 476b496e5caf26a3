import os
import time

import pytest

from tests.installation import ROOT
from trainer.envs import ids, registry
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


@pytest.mark.skipif(bool(ids.missing_extra("HalfCheetah-v5")), reason="MuJoCo is not installed.")
def test_what_an_environment_writes_does_not_land_in_rlwebs_own_folder():
    """MuJoCo warns of this model, in a log that it keeps where it runs."""
    before = set(ROOT.iterdir())
    assert probe.probe("HalfCheetah-v5", {"reset_noise_scale": 0.2}).agents
    assert "MUJOCO_LOG.TXT" not in {path.name for path in set(ROOT.iterdir()) - before}
