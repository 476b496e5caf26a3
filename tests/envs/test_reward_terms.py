"""Which numbers of an info are taken for a reward's terms."""

import gymnasium
import numpy as np
import pytest

from trainer.envs import reward_terms
from trainer.envs.reward_terms import TermLedger, candidates_in

A, B = np.array([1.0, 0.5, 3.0, 0.0, 2.0]), np.array([0.25, 0.5, 0.0, 0.75, 0.125])


def totals(rewards, infos):
    ledger = TermLedger()
    for step, (info, so_far) in enumerate(zip(infos, np.cumsum(rewards), strict=True)):
        if found := candidates_in(info):
            ledger.add(step + 1, found, so_far)
    return ledger.totals(float(np.sum(rewards)))


def by_step(columns):
    def at(value, step):
        if isinstance(value, dict):
            return {key: at(part, step) for key, part in value.items()}
        return value[step] if isinstance(value, np.ndarray) else value

    return [at(columns, step) for step in range(len(A))]


CASES = {
    "named": (A - B, {"reward_a": A, "bReward": -B, "x": A}, {"reward_a": A, "bReward": -B}),
    "nested": (
        A - B,
        {"rewards": {"speed": A, "fuel": -B, "total": A - B}, "state": {"speed": A}},
        {"rewards/speed": A, "rewards/fuel": -B},
    ),
    "nested, and not called rewards": (
        A - B,
        {"log": {"terms": {"speed": A, "fuel": -B}}},
        {"log/terms/speed": A, "log/terms/fuel": -B},
    ),
    "a cost that is subtracted": (
        A - B,
        {"reward_run": A, "ctrl_cost": B},
        {"reward_run": A, "ctrl_cost": -B},
    ),
    "a cost that is a constraint": (A, {"reward_run": A, "cost": B}, {"reward_run": A}),
    "beside totals and settings": (
        A + B,
        {"r_a": A, "r_b": B, "total_reward": np.cumsum(A + B), "reward": A + B, "reward_scale": 2},
        {"r_a": A, "r_b": B},
    ),
    "beside a copy of the whole": (
        A + B,
        {"reward_a": A, "reward_b": B, "shaped_reward": A + B},
        {"reward_a": A, "reward_b": B},
    ),
    "as running totals": (
        A - B,
        {"reward_parts": {"a": np.cumsum(A), "b": -np.cumsum(B)}},
        {"reward_parts/a": A, "reward_parts/b": -B},
    ),
    "scaled by a wrapper": (
        (A + B) / 10,
        {"reward_a": A, "reward_b": B},
        {"reward_a": A / 10, "reward_b": B / 10},
    ),
    "in part": (A + B, {"reward_a": A, "wall_penalty": A}, {"reward_a": A, "other": B}),
    "never paid": (A, {"reward_a": A, "reward_goal": 0}, {"reward_a": A, "reward_goal": 0}),
    "other numbers": (A, {"score": A, "lives": 3, "cost": B, "rewarded": 1, "r": A}, {}),
    "only the whole": (A, {"raw_reward": A, "episode": {"r": A, "l": 5}, "best_reward": 9}, {}),
    "about the reward": (A, {"optimal_reward": A + 1, "steps_since_reward": B}, {}),
    "an estimate that is right": (A, {"expected_reward": A}, {}),
    "with a doubtful name": (
        A + B,
        {"running_reward": A, "jump_reward": B, "reward_weight": 3},
        {"running_reward": A, "jump_reward": B},
    ),
    "no numbers": (A, {"got_reward": True, "reward_kind": "dense", 3: 1, "reward_x": np.nan}, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_terms_that_come(name):
    rewards, columns, expected = CASES[name]
    sums = {term: np.sum(values) for term, values in expected.items()}
    assert totals(rewards, by_step(columns)) == pytest.approx(sums)


@pytest.mark.parametrize("name", ["nested", "as running totals", "in part"])
def test_a_long_episode_is_added_up_as_it_goes(name, monkeypatch):
    monkeypatch.setattr(reward_terms, "KEPT_STEPS", 3)
    test_terms_that_come(name)


def test_terms_that_come_only_when_they_are_paid_or_only_at_the_end():
    sparse = [{}, {"reward_coin": 1}, {}, {"reward_coin": 1, "reward_goal": 5}, {}]
    assert totals([0, 1, 0, 6, -2], sparse) == {"reward_coin": 2, "reward_goal": 5, "other": -2}
    at_the_end = [{}, {}, {"episode_rewards": {"coin": 2, "goal": 5}}]
    assert totals([1, 1, 5], at_the_end) == {"episode_rewards/coin": 2, "episode_rewards/goal": 5}


MUJOCO = {
    "Ant-v5": "reward_forward reward_ctrl reward_contact reward_survive",
    "Ant-v4": "reward_forward reward_ctrl reward_survive",
    "Humanoid-v4": "reward_linvel reward_quadctrl reward_alive",
    "Hopper-v4": "",
    "Pusher-v5": "reward_dist reward_ctrl reward_near",
    "InvertedPendulum-v5": "reward_survive",
    "InvertedDoublePendulum-v5": "reward_survive distance_penalty velocity_penalty",
}


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("name", MUJOCO)
def test_the_terms_of_mujoco(name):
    pytest.importorskip("mujoco")
    env = gymnasium.make(name)
    env.reset(seed=0)
    env.action_space.seed(0)
    steps = [env.step(env.action_space.sample()) for _ in range(6)]
    infos = [step[4] for step in steps]
    expected = {term: sum(info[term] for info in infos) for term in MUJOCO[name].split()}
    assert totals([step[1] for step in steps], infos) == pytest.approx(expected, rel=1e-5)
