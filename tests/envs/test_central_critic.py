"""The central critic, through a real env runner and the learner's own connectors."""

import numpy as np
import pytest
import torch

from tests.builders import RELAY, RELAY_RULES, errors_of, spec, tiny
from trainer.envs.central_critic import COLUMN
from trainer.job import wiring
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.validation.checking import check

CENTRAL = {"observations": {"central_critic": True}}
OWN_MODULES = {"mapping": [{"agents": "*", "module_per_agent": True}]}


def sampled(env, *fragments):
    """Returns a learner's modules, and its batch of fragments of these lengths."""
    checked = check(tiny(env, top=CENTRAL | OWN_MODULES))
    config = algorithm_config(checked.valid_spec())
    wiring.complete(config, checked.valid_spec(), checked.agents)
    runner = wiring.lone_runner(config)
    episodes = [chunk for steps in fragments for chunk in runner.sample(num_timesteps=steps)]
    learner = config.build_learner(spaces=runner.get_spaces())
    connectors = learner._learner_connector
    return learner.module, connectors(rl_module=learner.module, batch={}, episodes=episodes)


@pytest.fixture(scope="module")
def relay():
    return sampled(RELAY, 3, 4, 3, 10)


def test_the_critic_reads_the_other_agents_observations_and_the_actor_does_not(relay):
    modules, batch = relay
    pacer, own = modules["pacer"], batch["pacer"]
    others = torch.zeros_like(own[COLUMN])
    others[:, [0, 1, 5, 6]] = 1  # The anchor's and the starter's.
    changed = own | {COLUMN: own[COLUMN] + others}
    assert (pacer.compute_values(changed) != pacer.compute_values(own)).all()
    logits = pacer.forward_train(own)["action_dist_inputs"]
    assert torch.equal(pacer.forward_train(changed)["action_dist_inputs"], logits)
    alone = pacer.forward_inference({"obs": own["obs"]})
    assert torch.equal(alone["action_dist_inputs"], logits)


def test_each_row_holds_the_agents_of_its_own_step_across_cuts_arrivals_and_departures(relay):
    pacer = relay[1]["pacer"]
    # Each chunk ends with the observation from which its value is bootstrapped.
    steps = [*range(4), *range(3, 8), *range(7, 11), *range(10, 21)]
    rows = pacer[COLUMN].numpy()
    assert rows[:, 7:].tolist() == [[t >= 8, 1, t <= 5, 0, 1, 0] for t in steps]
    assert np.array_equal(rows[:, 2:5], pacer["obs"])
    assert np.array_equal(rows[rows[:, 7] == 1, :2], relay[1]["anchor"]["obs"])
    assert not rows[rows[:, 9] == 0, 5:7].any()


def test_in_a_game_of_turns_it_sees_what_the_other_player_saw_last():
    _, batch = sampled("pettingzoo:classic/tictactoe-v3", 3, 1)
    second = batch["player_2"]
    marks = [(int(row[:18].sum()), int(row[18:36].sum())) for row in second[COLUMN]]
    assert marks[:2] == [(0, 1), (2, 3)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (spec("APPO", RELAY, top={"mapping": RELAY_RULES}), "Only PPO"),
        (spec(), "CartPole-v1 has one agent"),
        (
            spec(env=RELAY, top=OWN_MODULES, rl_module={"model_config": {"vf_share_layers": True}}),
            "vf_share_layers",
        ),
        (spec(env=RELAY, top=OWN_MODULES | {"code": {"module": "nets.Net"}}), "in your code"),
    ],
)
def test_where_it_could_not_take_effect_it_is_refused(data, cause):
    assert cause in errors_of(data | CENTRAL)["observations.central_critic"]
