"""Each number of a replay, against one that is worked out from the learner's own weights."""

import copy
import json
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import torch

from tests.algorithms.test_dreamerv3 import dreamer
from tests.files import write_files
from tests.job.continuing import content_of, loaded
from tests.job.playing import assigned
from tests.job.replay_worlds import FILES
from tests.settings_in_use.cases import _OWN, _SMALL, BATCH, ENV, ENV_CONFIG
from tests.settings_in_use.observing import DATASETS, in_one_process
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.replays import critics
from trainer.report.calls import Assignment
from trainer.report.events import Replayed
from trainer.report.files import FilePart
from trainer.spec.fields.catalog import MODEL
from trainer.spec.paths import spec_from
from trainer.user_code import FOLDER_PREFIX, CodeError

GAMMA = 0.9
PAID = [(2.5 if step % 2 else 0) - 0.25 * step for step in range(1, 13)]
TWO = {ENV: "code:inside.Turns", ENV_CONFIG: None}


@pytest.fixture(scope="module", autouse=True)
def package(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("inside") / f"{FOLDER_PREFIX}0", FILES)
    with pytest.MonkeyPatch.context() as patch, in_one_process():
        patch.syspath_prepend(folder)
        yield
    sys.modules.pop("inside", None)


def near(expected):
    return pytest.approx(np.asarray(expected, float), rel=1e-4, abs=2e-5)


def discounted(rewards, after=0.0):
    count = len(rewards)
    return [
        sum(GAMMA ** (k - t) * rewards[k] for k in range(t, count)) + GAMMA ** (count - t) * after
        for t in range(count)
    ]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def through(module, inputs, *networks, activation=np.tanh):
    """Runs the named networks' layers in NumPy, with an activation after all but the last."""
    weights = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
    layers = [
        name.removesuffix("weight")
        for network in networks
        for name in weights
        if name.startswith(f"{network}.") and name.endswith("weight")
    ]
    for layer in layers:
        inputs = inputs @ weights[f"{layer}weight"].T + weights[f"{layer}bias"]
        inputs = inputs if layer == layers[-1] else activation(inputs)
    return inputs


@dataclass
class Trained:
    spec: dict[str, Any]
    checkpoint: bytes
    modules: dict[str, Any]
    """The learner's."""

    def player(self, kind="replay", **options):
        options = {"episodes": 1, "seed": 0, "explore": False} | options
        return loaded(assigned(self.spec, kind=kind, options=options), self.checkpoint)

    def replay(self, seed=3, *, explore=False, player=None, **options):
        """Returns the trace, with the event and with what the environment showed."""
        *parts, event = (player or self.player(**options)).replay(seed, explore=explore)
        assert isinstance(event, Replayed)
        content = b"".join(part.data for part in parts if isinstance(part, FilePart))
        trace = json.loads(content[: event.trace.size])
        seen = list(sys.modules["inside"].SEEN) if "inside" in sys.modules else []
        return trace | {"event": event, "seen": seen}


def train(algorithm="PPO", changes=None, **env_config):
    own = {ENV: "code:inside.Walk", ENV_CONFIG: env_config, "code.package": "p"}
    like = {"TQC": "SAC", "CQL": "BC", "IQL": "BC"}.get(algorithm, algorithm)
    values = _SMALL | _OWN[like] | own | {"algorithm": algorithm, "training.gamma": GAMMA}
    values |= changes or {}
    return train_spec(spec_from({k: v for k, v in values.items() if v is not None}))


def train_spec(spec):
    datasets = {name: vars(dataset) for name, dataset in DATASETS.items()}
    actor = AlgorithmActor()
    actor.setup(Assignment(spec=spec, seed=0, bundles=[], strategy="PACK", datasets=datasets))
    actor.build([])
    try:
        if spec["algorithm"] != "CQL":  # It needs Ray Data, so it keeps its first weights here.
            actor.train()
        (learned,) = actor.algorithm.learner_group.foreach_learner(lambda one: one.module)
        if spec["algorithm"] == "DreamerV3":  # Its critic begins at 0, and long stays there.
            for weights in learned.get()["default_policy"].critic.return_layer.parameters():
                torch.nn.init.normal_(weights, std=0.5)
        checkpoint = content_of(actor.save())
        return Trained(spec, checkpoint, copy.deepcopy(dict(learned.get().items())))
    finally:
        actor.algorithm.stop()


def alone(trained, **options):
    """Returns the one agent's turns, its module, and its observations."""
    trace = trained.replay(**options)
    (module,) = trained.modules.values()
    return trace["turns"]["default_agent"], module, np.array(trace["seen"])


def values_of(module, seen):
    is_shared = not hasattr(module.encoder, "critic_encoder")
    encoder = "encoder.encoder" if is_shared else "encoder.critic_encoder"
    return through(module, seen, encoder, "vf")[:, 0]


def logits_of(module, seen):
    is_shared = not hasattr(module.encoder, "actor_encoder")
    return through(module, seen, "encoder.encoder" if is_shared else "encoder.actor_encoder", "pi")


@pytest.mark.parametrize("algorithm", ["PPO", "APPO", "IMPALA"])
def test_values_returns_and_probabilities_of_an_episode_that_is_cut_off(algorithm):
    turns, module, seen = alone(train(algorithm), explore=True)
    estimate, (choice,), values = turns["estimate"], turns["policy"], values_of(module, seen)
    assert turns["frames"] == list(range(12))
    assert (estimate["kind"], estimate["gamma"], estimate["notes"]) == ("value", GAMMA, [])
    assert estimate["values"] == near(values[:-1])
    assert estimate["returns"] == near(discounted(PAID))
    assert estimate["completed"] == near(discounted(PAID, values[-1]))
    assert np.array(choice["values"]) == near(softmax(logits_of(module, seen[:-1])))
    assert (choice["first"], choice["count"]) == (5, 3)


def test_a_recording_leaves_each_seeds_episode_as_an_evaluation_plays_it():
    trained = train(actions="box", ends=True)
    recording, evaluating = trained.player(), trained.player("evaluate")
    for seed in (3, 4):
        trace = trained.replay(seed, explore=True, player=recording)
        actions = evaluating.play(seed, explore=True).get_actions()
        assert np.array_equal(trace["seen"], sys.modules["inside"].SEEN)
        taken = np.clip([5, 0] + actions * [5, 4], [0, -4], [10, 4])
        assert np.array([action for _, action in trace["actions"]["default_agent"]]) == near(taken)

    turns, (module,) = trace["turns"]["default_agent"], trained.modules.values()
    logits = logits_of(module, np.array(trace["seen"][:-1]))
    assert "completed" not in turns["estimate"]
    for index, (middle, half) in enumerate([(5, 5), (0, 4)]):
        part = turns["policy"][index]
        assert part["mean"] == near(middle + half * logits[:, index])
        assert part["spread"] == near(half * np.exp(logits[:, 2 + index]))
        assert part["taken"] == near(taken[:, index])
    assert trace["terms"]["default_agent"] == {
        "reward_gain": [[step, 2.5] for step in range(1, 13, 2)],
        "effort_cost": [[step, -0.25 * step] for step in range(1, 13)],
    }


def test_each_part_of_a_nested_action_has_its_distribution():
    turns, module, seen = alone(train(actions="nested"))
    logits, (first, second, amount) = logits_of(module, seen[:-1]), turns["policy"]
    assert [part["name"] for part in turns["policy"]] == ["a[0]", "a[1]", "b"]
    assert np.array(first["values"]) == near(softmax(logits[:, :2]))
    assert np.array(second["values"]) == near(softmax(logits[:, 2:5]))
    assert second["taken"] == logits[:, 2:5].argmax(1).tolist()
    assert amount["mean"] == near(2 * logits[:, 5])


def test_of_many_actions_the_likeliest_are_kept_with_the_one_that_was_taken():
    turns, module, seen = alone(train(actions="many"), explore=True)
    (choice,), expected = turns["policy"], softmax(logits_of(module, seen[:-1]))
    for turn, actions in enumerate(choice["actions"]):
        assert actions[:7] == np.argsort(-expected[turn])[:7].tolist()
        assert choice["taken"][turn] in actions
        assert choice["values"][turn] == near(expected[turn][actions])


def test_an_own_module_with_a_mask_and_rewards_that_its_learner_scales():
    own = {"code.module": "inside.Linear", "code.learner_connectors": ["inside.Tenth"]}
    turns, module, seen = alone(train(changes=own, masks=True))
    legal = np.arange(3) != np.arange(12)[:, None] % 3
    expected = softmax(np.where(legal, through(module, seen[:-1], "actor"), -np.inf))
    assert np.array(turns["policy"][0]["values"]) == near(expected)
    assert turns["estimate"]["values"] == near(through(module, seen[:-1], "critic")[:, 0])
    assert turns["estimate"]["returns"] == near(discounted(np.array(PAID) / 10))
    assert "clipped or scaled" in turns["estimate"]["notes"][0]


@pytest.mark.parametrize("piece", [500, 5])
def test_a_recurrent_critic_remembers_the_whole_episode_and_rewards_are_clipped(piece, monkeypatch):
    monkeypatch.setattr(critics, "PIECE_STEPS", piece)
    lstm = {"use_lstm": True, "lstm_cell_size": 4, "max_seq_len": 4, "lstm_use_prev_reward": False}
    changes = {f"{MODEL}.{key}": value for key, value in lstm.items()}
    turns, module, seen = alone(train(changes=changes | {"environment.clip_rewards": 1.0}))
    state = {
        side: {key: part[None] for key, part in parts.items()}
        for side, parts in module.get_initial_state().items()
    }
    with torch.no_grad():  # The whole episode is one sequence here.
        batch = {"obs": torch.tensor(seen)[None], "state_in": state}
        values = module.compute_values(batch)[0].numpy()
        logits = module.forward_inference(batch)["action_dist_inputs"][0].numpy()
    assert turns["estimate"]["values"] == near(values[:-1])
    assert turns["estimate"]["completed"] == near(discounted(np.clip(PAID, -1, 1), values[-1]))
    assert np.array(turns["policy"][0]["values"]) == near(softmax(logits[:-1]))


def test_the_return_is_on_the_scale_that_the_spec_gives_rewards():
    turns, _, _ = alone(train(changes={"rewards.scale": 0.01}))
    assert turns["estimate"]["returns"] == near(discounted(np.array(PAID) / 100))


def test_a_critic_sees_the_frames_that_its_learner_stacks(monkeypatch):
    monkeypatch.setattr(critics, "PIECE_STEPS", 5)
    changes = {"observations.frame_stack": 3, f"{MODEL}.conv_filters": [[2, 4, 4]]}
    turns, module, seen = alone(
        train(changes=changes | {f"{MODEL}.fcnet_hiddens": None}, image=True)
    )
    padded = np.concatenate([np.zeros_like(seen[:2]), seen])
    stacks = np.stack([np.concatenate(padded[t : t + 3], axis=-1) for t in range(12)])
    with torch.no_grad():
        assert turns["estimate"]["values"] == near(
            module.compute_values({"obs": torch.tensor(stacks)})
        )


def test_dqn_has_the_q_value_of_each_action():
    turns, module, seen = alone(train("DQN", {"training.epsilon": 0.9}), explore=True)
    hidden = np.tanh(through(module, seen, "encoder"))
    advantages, value = (
        through(module, hidden, head, activation=lambda x: np.maximum(x, 0))
        for head in ("af", "vf")
    )
    expected = value + advantages - advantages.mean(1, keepdims=True)
    taken = np.array(turns["q_values"]["taken"]) - 5
    assert (taken != expected[:-1].argmax(1)).any()
    assert np.array(turns["q_values"]["values"]) == near(expected[:-1])
    assert turns["estimate"]["values"] == near(expected[np.arange(12), taken])
    assert turns["estimate"]["completed"] == near(discounted(PAID, expected[-1].max()))


def test_a_recurrent_dqn_remembers_too():
    lstm = {"use_lstm": True, "lstm_cell_size": 4, "max_seq_len": 4}
    changes = {f"{MODEL}.{key}": value for key, value in lstm.items()}
    changes["training.replay_buffer_config.type"] = "EpisodeReplayBuffer"
    turns, module, seen = alone(train("DQN", changes))
    state = {key: part[None] for key, part in module.get_initial_state().items()}
    with torch.no_grad():
        found = module.compute_q_values({"obs": torch.tensor(seen)[None], "state_in": state})
    assert np.array(turns["q_values"]["values"]) == near(found["qf_preds"][0, :-1])


@pytest.mark.parametrize("algorithm", ["SAC", "TQC"])
def test_the_q_value_of_a_continuous_action_and_its_squashed_spread(algorithm):
    turns, module, seen = alone(train(algorithm, actions="box"), explore=True)
    taken = (np.array([part["taken"] for part in turns["policy"]]).T - [5, 0]) / [5, 4]
    with torch.no_grad():
        logits = module.forward_inference({"obs": torch.tensor(seen)})["action_dist_inputs"].numpy()
        actions = torch.tensor(np.vstack([taken, logits[-1:, :2].clip(-1, 1)]), dtype=torch.float32)
        expected = module.compute_q_values({"obs": torch.tensor(seen), "actions": actions}).numpy()
    assert turns["estimate"]["values"] == near(expected[:-1])
    assert turns["estimate"]["completed"] == near(discounted(PAID, expected[-1]))
    assert "entropy bonus" in turns["estimate"]["notes"][0]
    normal = np.linspace(-8, 8, 4001)
    density = np.exp(-(normal**2) / 2) / np.exp(-(normal**2) / 2).sum()
    drawn = 4 * np.tanh(logits[:-1, 1:2] + np.exp(logits[:-1, 3:4]) * normal)
    mean = drawn @ density
    assert turns["policy"][1]["mean"] == pytest.approx(mean, abs=2e-3)
    assert turns["policy"][1]["spread"] == pytest.approx(
        (drawn**2 @ density - mean**2) ** 0.5, 2e-3
    )


def test_discrete_sac_has_both_probabilities_and_q_values():
    turns, module, seen = alone(train("SAC"))
    with torch.no_grad():
        batch = {"obs": torch.tensor(seen[:-1])}
        twins = [
            head(encoder(batch)["encoder_out"]).numpy()
            for encoder, head in [
                (module.qf_encoder, module.qf),
                (module.qf_twin_encoder, module.qf_twin),
            ]
        ]
    assert np.array(turns["q_values"]["values"]) == near(np.minimum(*twins))
    assert np.sum(turns["policy"][0]["values"], 1) == near([1] * 12)


PENDULUM = {ENV: "Pendulum-v1", ENV_CONFIG: {"max_episode_steps": 6}, "code.package": None}


def test_behaviour_cloning_says_that_it_has_no_critic():
    turns = train("BC", PENDULUM | {"training.gamma": None}).replay()["turns"]["default_agent"]
    assert turns["no_estimate"] == "It only imitates the recorded actions, and trains no critic."
    assert len(turns["policy"][0]["mean"]) == 6


@pytest.mark.parametrize("algorithm", ["MARWIL", "CQL", "IQL"])
def test_the_other_offline_algorithms_have_estimates(algorithm):
    small = (
        {} if algorithm == "MARWIL" else {"training.lr": None, f"{MODEL}.fusionnet_hiddens": [4]}
    )
    trained = train(algorithm, PENDULUM | small)
    estimate = trained.replay()["turns"]["default_agent"]["estimate"]
    episode, (module,) = trained.player("evaluate").play(3), trained.modules.values()
    batch = {
        "obs": torch.tensor(episode.get_observations()[:-1]),
        "actions": torch.tensor(episode.get_actions()).clamp(-1, 1),
    }
    with torch.no_grad():
        ask = module.compute_values if algorithm == "MARWIL" else module.compute_q_values
        assert estimate["values"] == near(ask(batch))
    assert estimate["returns"] == near(discounted(episode.get_rewards()))


def test_dreamers_critic_reads_its_world_models_state():
    trained = train_spec(dreamer({ENV_CONFIG: {"max_episode_steps": 5}}))
    turns, (module,) = trained.replay()["turns"]["default_agent"], trained.modules.values()
    states = trained.player("evaluate").play(3).get_extra_model_outputs("state_out")
    with torch.no_grad():
        h, z = torch.tensor(states["h"]), torch.tensor(states["z"])
        logged = module.critic(h=h, z=z).numpy()
        logits = module.actor.mlp(torch.cat([h, z.flatten(1)], -1)).numpy()
    assert np.abs(logged).max() > 0.05
    expected = np.sign(logged) * np.expm1(np.abs(logged))
    assert turns["estimate"]["values"] == near(expected)
    assert len(turns["estimate"]["completed"]) == 5
    assert np.array(turns["policy"][0]["values"]) == near(0.99 * softmax(logits) + 0.005)


def test_in_a_game_of_turns_each_agent_has_all_that_it_was_paid_until_its_next_turn():
    trained = train(changes=TWO | {"mapping": [{"agents": "*", "module": "shared"}]})
    trace = trained.replay()
    paid = {"a": [2, 6, 10, 6.5], "b": [-6, -10, -14]}
    for agent, frames in {"a": [0, 2, 4, 6], "b": [1, 3, 5]}.items():
        turns = trace["turns"][agent]
        seen = np.array([shown[agent] for shown in trace["seen"] if agent in shown])
        values = values_of(trained.modules["shared"], seen)
        assert turns["frames"] == frames
        assert turns["estimate"]["values"] == near(values[: len(frames)])
        assert turns["estimate"]["completed"] == near(discounted(paid[agent], values[-1]))


def test_a_central_critic_sees_both_agents():
    shared = {"mapping": [{"agents": "*", "module": "shared"}], "observations.central_critic": True}
    trained = train(changes=TWO | shared | {ENV_CONFIG: {"together": True}})
    trace = trained.replay()
    for agent, which in {"a": [1, 0], "b": [0, 1]}.items():
        rows = [[*seen[agent], *seen["a"], *seen["b"], 1, 1, *which] for seen in trace["seen"]]
        values = through(trained.modules["shared"], np.array(rows), "vf")[:-1, 0]
        assert trace["turns"][agent]["estimate"]["values"] == near(values)
    assert trace["terms"]["b"]["rewards/time"] == [[step, -0.5] for step in range(1, 8)]


@pytest.fixture(scope="module")
def league():
    modules = {"main": {}, "old": {"kind": "frozen"}, "random": {"kind": "random"}}
    mapping = [
        {"agents": "a", "choose": {"main": 1, "old": 2}},
        {"agents": "b", "module": "random"},
    ]
    return train(changes=TWO | {"modules": modules, "mapping": mapping, BATCH: 64})


def modules_in(trace):
    return [agent.module for agent in trace["event"].episode.agents]


def test_chosen_modules_play_and_those_with_no_estimate_say_so(league):
    trace = league.replay(modules={"*": "old", "a": "random"})
    assert modules_in(trace) == ["random", "old"]
    assert trace["event"].note.endswith("No trained module plays in it.")
    at_random, frozen = trace["turns"]["a"], trace["turns"]["b"]
    assert at_random["no_estimate"] == "It has no network, and so estimates nothing."
    assert "at random" in at_random["no_policy"]
    seen = np.array([shown["b"] for shown in trace["seen"] if "b" in shown])
    assert frozen["estimate"]["values"] == near(values_of(league.modules["old"], seen)[:-1])
    assert "frozen" in frozen["estimate"]["notes"][0]
    with pytest.raises(CodeError, match="No agent is called c"):
        league.player(modules={"c": "main"})


def test_the_default_passes_over_the_seeds_with_no_trained_module(league):
    evaluating = league.player("evaluate")
    played = [evaluating.evaluate(seed, explore=False).episode.agents for seed in range(20)]
    with_main = [seed for seed, agents in enumerate(played) if agents[0].module == "main"]
    assert with_main[:3] != [0, 1, 2]
    player = league.player(shows_trained=True)
    assert [league.replay(k, player=player)["event"].seed for k in range(3)] == with_main[:3]


def test_with_a_mapping_function_it_plays_until_a_trained_module_turns_up():
    modules = {"main": {}, "random": {"kind": "random"}}
    trained = train(
        changes=TWO | {"modules": modules, "code.mapping": "inside.rarely_main", BATCH: 64}
    )
    assert modules_in(trained.replay(0)) == ["random", "random"]
    found = trained.replay(0, shows_trained=True)
    assert modules_in(found) == ["main", "random"]
    assert trained.replay(found["event"].seed)["actions"] == found["actions"]
