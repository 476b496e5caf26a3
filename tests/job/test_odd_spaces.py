"""What holds for unusual spaces in training holds in a resume, an evaluation and an export."""

import re

import numpy as np
import pytest

from tests.files import write_files
from tests.job.test_algorithms import ENV, values_for
from tests.job.test_policies import use
from tests.job.test_resuming import outcomes_of, whole
from trainer.spec.paths import spec_from
from trainer.user_code import FOLDER_PREFIX

pytestmark = pytest.mark.ray

SOURCE = """
    import gymnasium
    import numpy as np
    from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

    class Odd(gymnasium.Env):
        observation_space = Tuple([Discrete(3, start=4), MultiDiscrete([[2, 3]], start=[[-9, 1]])])
        action_space = Dict(
            gear=Discrete(3, start=-1),
            lamps=MultiBinary((2, 2)),
            push=Box(2, 5, ()),
            stock=Box(0, 9, (2, 1), np.uint8),
        )
        def reset(self, *, seed=None, options=None):
            self.left = 20
            return self.observation_space.sample(), {}
        def step(self, action):
            self.left -= 1
            paid = float(self.action_space.contains(action))
            return self.observation_space.sample(), paid, not self.left, False, {}

    class Picture(Odd):
        observation_space, action_space = Box(0, 255, (3, 16, 20), np.uint8), Discrete(2, start=1)

    class Lever(Odd):
        action_space = Box(-3, 3, (2, 2), np.int16)

    class Dial(Odd):
        action_space = Discrete(3, start=7)
"""
AS_BEFORE = {"observations.channels": "last"}
"""The only way that 0.1.0 had, which gave such an image to an MLP."""
REMOTE = {"env_runners.num_env_runners": 1, "observations.normalize": True}
QUICK = {"nested": ("PPO", "Odd", {}), "channels first": ("PPO", "Picture", {})}
SLOW = {
    "SAC": ("SAC", "Lever", {}),
    "DQN": ("DQN", "Dial", {}),
    "APPO": ("APPO", "Odd", {"stop.iterations": 8}),
    "no local runner": (
        "PPO",
        "Picture",
        REMOTE | {"env_runners.create_local_env_runner": False},
    ),
    "a remote runner": ("PPO", "Odd", REMOTE),
}
CASES = [*QUICK, *(pytest.param(name, marks=pytest.mark.full) for name in SLOW)]


def spec_of(algorithm, env, more):
    own = {"code.package": "p", ENV: f"code:odd.{env}", "stop.iterations": 1}
    return spec_from(values_for(algorithm, own | more))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, pytestconfig):
    folder, cases = tmp_path_factory.mktemp("odd"), {}
    for name, case in (QUICK | (SLOW if pytestconfig.getoption("full") else {})).items():
        cases[name] = {"spec": spec_of(*case), "seeds": [0, 1]}
        if name in QUICK:
            cases[name] |= {"then": spec_of(*case), "module": "default_policy"}
    cases["an MLP"] = {
        "spec": spec_of("PPO", "Picture", AS_BEFORE),
        "then": spec_of("PPO", "Picture", {}),
    }
    code = write_files(folder / f"{FOLDER_PREFIX}0", {"odd.py": SOURCE})
    return outcomes_of(folder, cases, code=code)


@pytest.mark.parametrize("name", CASES)
def test_each_action_is_legal_in_training_and_in_an_evaluation(outcomes, name):
    found = whole(outcomes[name])
    assert found["first"]["rows"][-1]["return_mean"] == 20
    assert found["returns"] == [20, 20]


@pytest.mark.parametrize("name", [*QUICK, "an MLP"])
def test_a_resumed_job_has_the_network_that_was_saved(outcomes, name):
    found = whole(outcomes[name])
    assert found["then"]["at_first"]["weights"] == found["first"]["at_last"]["weights"]
    assert found["then"]["rows"][-1]["return_mean"] == 20


@pytest.mark.full
@pytest.mark.parametrize("name", ["a remote runner", "no local runner"])
def test_a_checkpoint_has_the_filter_of_a_runner_that_first_reshapes_what_it_sees(outcomes, name):
    assert re.search(r"'num_pushes': [1-9]\d", whole(outcomes[name])["filters"][0])


def test_an_onnx_file_takes_and_gives_elements_of_the_environments_own_spaces(outcomes):
    action = use(outcomes["nested"])["act"]((6, [[-8, 3]]))
    assert action["gear"] in (-1, 0, 1)
    assert (action["lamps"].shape, action["lamps"].dtype) == ((2, 2), np.int8)
    assert (action["stock"].shape, action["stock"].dtype) == ((2, 1), np.uint8)
    assert action["push"].shape == ()
    assert 2 <= action["push"] <= 5
    assert use(outcomes["channels first"])["act"](np.zeros((3, 16, 20))) in (1, 2)
