"""A checkpoint, evaluated and exported."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

from rlweb.policies.models import OnnxModel
from rlweb.policies.snippet import snippet_of
from tests.builders import RELAY, RELAY_RULES
from tests.files import write_files
from tests.job.test_algorithms import BATCH, ENV, LAYERS, STACKED, values_for
from tests.job.test_resuming import NORMALIZED, outcomes_of, whole
from trainer.client import Policy
from trainer.spec.paths import spec_from
from trainer.user_code import FOLDER_PREFIX

pytestmark = pytest.mark.ray

FILES = {
    "mine.py": """
        import gymnasium
        import numpy as np
        import torch
        from gymnasium.spaces import Box, Dict, Discrete, Tuple
        from ray.rllib.algorithms.ppo.torch import default_ppo_torch_rl_module as default

        class Nested(gymnasium.Env):
            observation_space = Dict(at=Tuple([Discrete(3), Box(-1, 1, [2])]), fuel=Box(0, 9, [1]))
            action_space = Dict(gear=Discrete(3), push=Box(2, 5, [2]))
            def reset(self, *, seed=None, options=None):
                self.left = 40
                return self.observation_space.sample(), {}
            def step(self, action):
                self.left -= 1
                return self.observation_space.sample(), 1.0, not self.left, False, {}

        class Picture(Nested):
            observation_space, action_space = Box(0, 255, (42, 42, 3), np.uint8), Discrete(3)

        class Noisy(default.DefaultPPOTorchRLModule):
            def _forward(self, batch, **kwargs):
                logits = super()._forward(batch, **kwargs)["action_dist_inputs"]
                return {"action_dist_inputs": logits + torch.randn_like(logits) * 99}

        class Untraceable(default.DefaultPPOTorchRLModule):
            def _forward(self, batch, **kwargs):
                return super()._forward({"obs": torch.tensor(np.tanh(batch["obs"].numpy()))})
    """
}
PENDULUM, LSTM = {ENV: "Pendulum-v1"}, {"rl_module.model_config.use_lstm": True}
OWN = {"code.package": "p"}
QUICK = {
    "normalised": ("PPO", PENDULUM | NORMALIZED),
    "a mask and an LSTM": ("PPO", LSTM | {ENV: "Taxi-v3"}),
    "nested spaces": ("PPO", OWN | {ENV: "code:mine.Nested"}),
    "several agents": ("PPO", NORMALIZED | {ENV: RELAY, "mapping": RELAY_RULES}),
}
SLOW = {
    "stacked": ("PPO", STACKED | NORMALIZED | {"env_runners.num_env_runners": 1}),
    "an image": ("PPO", OWN | {ENV: "code:mine.Picture"}),
    **{name: (name, {}) for name in ("DQN", "SAC", "APPO", "IMPALA")},
}
REFUSED = {
    name: ("PPO", OWN | {"code.module": f"mine.{name}"}) for name in ("Noisy", "Untraceable")
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, pytestconfig):
    folder, cases = tmp_path_factory.mktemp("used"), {}
    for name, each in (QUICK | REFUSED | (SLOW if pytestconfig.getoption("full") else {})).items():
        spec = spec_from(values_for(*each) | {"stop.iterations": 2})
        cases[name] = {
            "spec": spec,
            "module": "sprinter" if "mapping" in spec else "default_policy",
        }
    cases["normalised"]["seeds"] = [0, 1, 2, 0]
    return outcomes_of(folder, cases, code=write_files(folder / f"{FOLDER_PREFIX}0", FILES))


def use(outcome):
    """What its snippet defines."""
    export = whole(outcome)["export"]
    model = OnnxModel(job_id=1, description=export["description"])
    exec(snippet_of(model).replace(str(model), export["path"]), defined := {})
    return defined


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(name, marks=pytest.mark.full) for name in SLOW)]
)
def test_one_onnx_file_gives_the_same_actions(outcomes, name):
    export = whole(outcomes[name])["export"]
    assert export["observations"] >= 500
    assert (export["differing"] <= 2, export["largest_difference"] < 1e-4) == (True, True)
    assert not list(Path(export["path"]).parent.glob("*.data"))
    assert b'.py", line' not in Path(export["path"]).read_bytes()


def test_actions_are_within_the_environments_bounds(outcomes):
    act = use(outcomes["normalised"])["act"]
    torques = [act(np.array([1, 0, speed]))[0] for speed in (-1e6, 0, 1e6)]
    assert len(set(torques)) > 1
    assert all(-2 <= each <= 2 for each in torques)
    action = use(outcomes["nested spaces"])["act"]({"at": (2, [0.5, 0]), "fuel": [3]})
    assert action["gear"] in range(3)
    assert action["push"] in gymnasium.spaces.Box(2, 5, [2])


def test_the_snippet_passes_the_mask_the_state_and_the_agent(outcomes):
    taxi = use(outcomes["a mask and an LSTM"])
    state = taxi["new_state"]()
    assert [taxi["act"](7, np.eye(6)[legal], state) for legal in range(6)] == list(range(6))
    assert all(each.any() for each in state.values())
    assert use(outcomes["several agents"])["act"]([0.5, 0.5], "anchor") in (0, 1)


def policy_of(outcome):
    export = whole(outcome)["export"]
    return Policy(Path(export["path"]).read_bytes(), export["description"])


def test_the_clients_policy_acts_as_the_snippet_does(outcomes):
    nested, seen = outcomes["nested spaces"], {"at": (2, [0.5, 0]), "fuel": [3]}
    np.testing.assert_equal(policy_of(nested)(seen), use(nested)["act"](seen))
    relay = policy_of(outcomes["several agents"])
    assert relay([0.5, 0.5], agent="anchor") in (0, 1)
    with pytest.raises(ValueError, match="needs agent="):
        relay([0.5, 0.5])

    taxi, policy = use(outcomes["a mask and an LSTM"]), policy_of(outcomes["a mask and an LSTM"])
    for _ in range(2):
        state = taxi["new_state"]()
        policy.reset()
        for place in range(0, 500, 25):
            legal = 1 - np.eye(6)[place % 6]
            assert policy(place, action_mask=legal) == taxi["act"](place, legal, state)
        np.testing.assert_equal(policy._states["None"], state)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_exported_is_refused_by_name(outcomes, name):
    assert outcomes[name]["reason"].startswith(f"{name} cannot be exported"), outcomes[name]


def test_a_seed_decides_an_episode_and_evaluating_does_not_change_the_filter(outcomes):
    found = whole(outcomes["normalised"])
    assert (len(set(found["returns"])), found["returns"][0]) == (3, found["returns"][3])
    before, after = found["filters"]
    assert before == after
    assert "'num_pushes': 0," not in before


@pytest.mark.full
def test_a_pendulum_policy_trained_with_normalisation_scores_as_in_training(tmp_path):
    tuned = {"training.lr": 0.002, "training.lambda_": 0.9, "training.vf_clip_param": 1e4}
    tuned |= {BATCH: 4000, "training.minibatch_size": 250, "training.num_epochs": 10}
    tuned |= {LAYERS: [64, 64], "env_runners.num_envs_per_env_runner": 20}
    stop = {
        "stop.return": -400,
        "stop.iterations": 100,
        "reporting.metrics_num_episodes_for_smoothing": 40,
    }
    spec = spec_from(values_for("PPO", PENDULUM | NORMALIZED | tuned | stop))
    found = whole(outcomes_of(tmp_path, {"": {"spec": spec, "seeds": list(range(60))}})[""])
    rows = found["first"]["rows"]
    print(
        "training:",
        rows[0]["return_mean"],
        rows[-1]["return_mean"],
        "evaluation:",
        np.mean(found["returns"]),
    )
    assert rows[0]["return_mean"] < -1000 < -400 <= rows[-1]["return_mean"]
    assert np.mean(found["returns"]) == pytest.approx(rows[-1]["return_mean"], abs=170)
