"""A recorded data set holds the environment's own account, as an offline algorithm needs it."""

import gymnasium
import numpy as np
import pytest
from ray.rllib.utils.compression import unpack

from tests.job.recording import recorded, rows_in
from tests.settings_in_use.cases import SEVERAL, small
from tests.settings_in_use.observing import in_one_process, observe
from trainer.envs.wrappers.transitions import Transitions
from trainer.job.actors import data_set_recorder
from trainer.spec.validation.checking import check
from trainer.user_code import CodeError


def record(changes, **options):
    spec = check(small("PPO", changes)).valid_spec().to_data()
    with in_one_process():
        return recorded(spec, observe(spec, iterations=1).checkpoint, **options)


def test_its_steps_can_be_played_again_whatever_the_connectors_did():
    event, content = record({"observations.normalize": True, "observations.frame_stack": 3}, seed=5)
    assert (event.steps, event.episodes) == (12, 2)
    assert (event.observations, event.actions, event.packed) == ("Box(3)", "Box(1)", [])
    rows, env = rows_in(content), gymnasium.make("Pendulum-v1", max_episode_steps=6)
    for row in rows:
        if row["t"] == 0:
            observation, _ = env.reset(seed=5 + row["episode"])
        assert row["obs"] == pytest.approx(observation, abs=1e-5)
        assert abs(row["actions"][0]) <= 1
        observation, reward, _, truncated, _ = env.step(2 * np.array(row["actions"]))
        assert [*row["new_obs"], row["rewards"]] == pytest.approx([*observation, reward], abs=1e-5)
        assert (row["terminateds"], row["truncateds"]) == (False, truncated)
    assert event.return_mean == pytest.approx(sum(row["rewards"] for row in rows) / 2)


@pytest.mark.full
def test_of_several_agents_it_holds_those_that_the_module_played():
    event, content = record(SEVERAL, episodes=1, module="sprinter")
    rows = rows_in(content)
    assert [row["rewards"] for row in rows] == [-1] * 5 + [0.5] * 12
    assert [n for n, row in enumerate(rows) if row["terminateds"]] == [4, 16]
    assert (event.episodes, event.observations) == (2, "Box(2)")


@pytest.mark.full
def test_observations_that_nest_are_packed():
    event, content = record({"environment.env": "Blackjack-v1", "environment.env_config": None})
    first, _ = gymnasium.make("Blackjack-v1").reset(seed=0)
    assert (event.packed, unpack(rows_in(content)[0]["obs"])) == (["obs"], first)


@pytest.mark.full
def test_it_ends_with_the_last_episode_that_fits_the_limit(monkeypatch):
    monkeypatch.setattr(data_set_recorder, "MAX_DATA_SET_BYTES", 900)
    event, content = record({}, episodes=9)
    assert (event.episodes, len(rows_in(content))) == (2, 12)
    assert event.note.endswith("after episode 2.")
    monkeypatch.setattr(data_set_recorder, "MAX_DATA_SET_BYTES", 100)
    with pytest.raises(CodeError, match="One episode takes more"):
        record({})


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_an_agent_that_waits_is_paid_at_its_last_turn(is_cut_off):
    game = Transitions()
    game.observe({"x": 0})
    for turn, (mover, other) in enumerate(["xo", "ox", "xo"], start=1):
        game.act({mover: -turn})
        game.observe({other: turn})
        is_over = turn == 3
        ended = [{"__all__": is_over and not is_cut_off}, {"__all__": is_over and is_cut_off}]
        game.settle({"x": 1, "o": 10}, *ended)
    steps = {
        agent: [tuple(vars(s).values()) for s in own] for agent, own in game.by_agent().items()
    }
    assert steps["o"] == [(1, -2, 20, 3, not is_cut_off, is_cut_off)]
    if is_cut_off:  # Nothing tells what came of x's last move.
        assert steps["x"] == [(0, -1, 2, 2, False, True)]
    else:
        assert steps["x"] == [(0, -1, 2, 2, False, False), (2, -3, 1, 2, True, False)]
