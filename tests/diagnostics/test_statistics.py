"""Each statistic, against a computation in NumPy or SciPy on a batch that is known."""

import copy
import math

import gymnasium
import numpy as np
import pytest
import torch
from ray.rllib.algorithms import appo, dqn, ppo
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.distribution.torch import torch_distribution as rllibs
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from scipy import integrate, special, stats
from torch import nn

from trainer.diagnostics import meter, policy, samples
from trainer.diagnostics.layers import Activations
from trainer.diagnostics.names import STATISTICS
from trainer.diagnostics.update import MeasuredUpdate
from trainer.fast.installing import into_learner
from trainer.ray_internals.learners import parts_of

ROWS, MODULE = 200, "default_policy"
OBSERVATIONS = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
CHOICE = gymnasium.spaces.Discrete(4)


def learner_of(config):
    torch.manual_seed(0)
    config.environment(observation_space=OBSERVATIONS, action_space=CHOICE)
    config.rl_module(model_config={"fcnet_hiddens": [32], "fcnet_activation": "relu"})
    spaces = {"__env__": (OBSERVATIONS, CHOICE), MODULE: (OBSERVATIONS, CHOICE)}
    learner = config.learner_class(
        config=config, module_spec=config.get_multi_rl_module_spec(spaces=spaces)
    )
    learner.build()
    return learner


def known_batch():
    rng = np.random.default_rng(0)
    is_real = np.arange(ROWS) % 10 != 9
    observations = rng.normal(size=(ROWS, 3)) * [1, 2, 9]
    observations[~is_real] = 1000  # What is no real step must not count.
    batch = {
        "obs": observations,
        "rewards": np.where(is_real, rng.normal(size=ROWS), 77),
        "value_targets": np.where(is_real, observations[:, 2] / 3, 99),
        "advantages": rng.normal(size=ROWS),
        "action_logp": np.full(ROWS, math.log(0.25)),
        "action_dist_inputs": np.zeros((ROWS, 4)),
    }
    return {name: column.astype(np.float32) for name, column in batch.items()} | {
        "actions": rng.integers(4, size=ROWS),
        "terminateds": np.arange(ROWS) % 20 == 8,
        "loss_mask": is_real,
    }


def tensors(batch):
    return {name: torch.from_numpy(column) for name, column in batch.items()}


def weights_of(module):
    return {name: p.detach().numpy().astype(float) for name, p in module.named_parameters()}


def forward(weights, observations, encoder, head):
    """Returns the hidden layer and the output of one of the two networks."""
    first, last = f"encoder.{encoder}.net.mlp.0", f"{head}.net.mlp.0"
    hidden = np.maximum(observations @ weights[f"{first}.weight"].T + weights[f"{first}.bias"], 0)
    return hidden, hidden @ weights[f"{last}.weight"].T + weights[f"{last}.bias"]


def dormant(hidden):
    return np.mean(hidden.mean(0) <= 0.025 * hidden.mean())


@pytest.mark.parametrize("is_fast", [False, True])
def test_an_update_of_ppo(is_fast):
    config = ppo.PPOConfig().training(lr=0.01, vf_clip_param=4, grad_clip=0.001, use_kl_loss=False)
    learner, batch = learner_of(config), known_batch()
    module = learner.module[MODULE]
    with torch.no_grad():
        module.encoder.actor_encoder.net.mlp[0].bias[:12] = -1e4
    twin, before = copy.deepcopy(module), weights_of(module)
    loss = learner.compute_losses(
        fwd_out=learner.module.forward_train({MODULE: tensors(batch)}),
        batch={MODULE: tensors(batch)},
    )[MODULE]
    gradients = torch.autograd.grad(loss, list(module.parameters()))
    assert weights_of(twin).keys() == before.keys()
    if is_fast:
        assert not any(into_learner(learner).values())
    meter.ask(learner)
    given = MultiAgentBatch({MODULE: SampleBatch(tensors(batch))}, ROWS)
    learner.update(batch=given, num_epochs=3, timesteps={})
    measured = {name.rpartition("/")[2]: x for name, x in meter.read(learner).metrics.items()}

    after, real = weights_of(module), batch["loss_mask"]
    observations, targets = batch["obs"][real], batch["value_targets"][real]
    old, new = (
        special.softmax(forward(weights, observations, "actor_encoder", "pi")[1], -1)
        for weights in (before, after)
    )
    values = forward(before, observations, "critic_encoder", "vf")[1][:, 0]
    ratios = new[np.arange(len(new)), batch["actions"][real]] / 0.25
    flat_before, flat_after = (
        np.concatenate([*map(np.ravel, w.values())]) for w in (before, after)
    )
    layers = [forward(before, batch["obs"], f"{n}_encoder", "vf")[0] for n in ("actor", "critic")]
    expected = {
        "entropy_share": stats.entropy(old, axis=-1).mean() / math.log(4),
        "kl": stats.entropy(old, new, axis=-1).mean(),
        "clipped_share": np.mean(np.abs(ratios - 1) > config.clip_param),
        "explained_variance": 1 - np.var(targets - values) / np.var(targets),
        "value_clipped_share": np.mean(np.abs(targets - values) > 2),
        "gradient_norm": np.linalg.norm(np.concatenate([g.numpy().ravel() for g in gradients])),
        "relative_step": np.linalg.norm(flat_after - flat_before) / np.linalg.norm(flat_before),
        "observation_max": np.abs(observations).max(),
        "observation_spread": observations[:, 2].std() / observations[:, 1].std(),
        "input_max": 1000,
        "reward_min": batch["rewards"][real].min(),
        "reward_max": batch["rewards"][real].max(),
        "value_target_min": targets.min(),
        "value_target_max": targets.max(),
        "dormant_share": max(map(dormant, layers)),
    }
    assert measured == pytest.approx(expected, rel=1e-3)
    assert all(0 < measured[name] < 1 for name in measured if name.endswith("_share"))
    assert STATISTICS.keys() - measured.keys() == {"at_bounds_share", "policy_lag"}
    meter.ask(learner)
    assert meter.read(learner) is None


def test_appos_critic_is_held_against_the_returns_of_its_fragments():
    learner, batch = learner_of(appo.APPOConfig().training(gamma=0.9)), known_batch()
    learner.shutdown()
    del batch["value_targets"]
    batch["weights_seq_no"] = np.where(batch["loss_mask"], -3, -99)
    batch["obs"][~batch["loss_mask"]] = 2
    update = MeasuredUpdate(learner, MODULE, tensors(batch))
    update.before()
    weights = weights_of(learner.module[MODULE])
    encoder = "critic_encoder" if any("critic_encoder" in name for name in weights) else "encoder"
    values = forward(weights, batch["obs"], encoder, "vf")[1].reshape(-1, 10)
    rewards, ends = batch["rewards"].reshape(-1, 10), batch["terminateds"].reshape(-1, 10)[:, 8]
    returns = np.array(
        [
            rewards[:, step:9] @ 0.9 ** np.arange(9 - step)
            + ~ends * 0.9 ** (9 - step) * values[:, 9]
            for step in range(9)
        ]
    ).T
    assert update.figures["policy_lag"] == 3
    assert update.figures["value_target_max"] == pytest.approx(returns.max(), rel=1e-4)
    explained = 1 - np.var(returns - values[:, :9]) / np.var(returns)
    assert update.figures["explained_variance"] == pytest.approx(explained, rel=1e-3)


def replayed(number):
    return {
        **dict.fromkeys(("obs", "new_obs"), torch.full((64, 3), 8.0 - number)),
        "actions": torch.zeros(64, dtype=torch.int64),
        "rewards": torch.full((64,), 1.75 * number),  # Of three steps.
        "n_step": torch.full((64,), 3),
        "terminateds": torch.zeros(64, dtype=torch.bool),
        "weights": torch.ones(64),
    }


def train(learner, batches):
    by_module = {module: SampleBatch(batch) for module, batch in batches.items()}
    learner.update(batch=MultiAgentBatch(by_module, 64), timesteps={})


def test_a_module_that_gets_no_further_batch_is_not_waited_for():
    learner = learner_of(dqn.DQNConfig())
    spec = RLModuleSpec.from_module(learner.module[MODULE])
    learner.add_module(
        module_id="rare", module_spec=spec, new_should_module_be_updated=lambda *_: True
    )
    meter.ask(learner)
    train(learner, {MODULE: replayed(0), "rare": replayed(0)})
    for number in range(15):
        train(learner, {MODULE: replayed(number)})
    assert f"diagnostics/{MODULE}/relative_step" in meter.read(learner).metrics


class WithMoreArguments(PPOTorchLearner):
    """It passes further arguments on, as RLlib's meta learner does, and names one otherwise."""

    def update(self, *, batch, **_):
        self.before_gradient_based_update({})
        self._update(batch.policy_batches, 0.5)
        self.after_gradient_based_update(timesteps={})

    def before_gradient_based_update(self, timesteps):
        pass

    def _update(self, batch, factor):
        losses = self.compute_losses(fwd_out=self.module.forward_train(batch), batch=batch)
        gradients = self.compute_gradients({name: factor * loss for name, loss in losses.items()})
        self.apply_gradients(self.postprocess_gradients(gradients=gradients))

    def postprocess_gradients(self, gradients):
        return gradients


def test_a_learner_with_other_arguments_trains_on_and_is_measured(caplog):
    learner = learner_of(ppo.PPOConfig().learners(learner_class=WithMoreArguments))
    meter.ask(learner)
    for _ in range(2):
        train(learner, {MODULE: tensors(known_batch())})
    assert meter.read(learner).metrics[f"diagnostics/{MODULE}/kl"] > 0
    assert caplog.text.count("rlweb cannot measure all of this Learner") == 1


def test_appos_thread_does_not_take_back_numbers_that_another_has_drawn():
    learner, drawn = learner_of(appo.APPOConfig()), []
    learner.shutdown()
    learner.module[MODULE].pi.register_forward_hook(lambda *_: drawn.append(np.random.random()))
    MeasuredUpdate(learner, MODULE, tensors(known_batch())).before()
    assert drawn
    assert np.random.random() not in drawn


def test_a_replay_buffers_small_batches_make_one_sample():
    learner = learner_of(dqn.DQNConfig().training(gamma=0.5))
    meter.ask(learner)
    for number in range(8):
        assert meter.read(learner) is None
        train(learner, {MODULE: replayed(number)})
    measured = meter.read(learner).metrics
    ranges = [measured[f"diagnostics/{MODULE}/{n}"] for n in ("observation_max", "reward_max")]
    assert ranges == pytest.approx([8, 7])


def test_entropy_is_of_the_actions_that_a_mask_allows():
    masked = np.finfo(np.float32).min
    logits = torch.tensor([[0.0, 1.0, masked], [5.0, masked, masked]])
    shares = policy.entropy_share(parts_of(rllibs.TorchCategorical(logits=logits)))
    assert shares[0].item() == pytest.approx(stats.entropy(special.softmax([0, 1]), base=2))
    assert shares[1].isnan()


def test_kl_stays_finite_when_a_probability_underflows():
    old, new = (rllibs.TorchCategorical(torch.tensor([[0.0, x]])) for x in (0.0, 400.0))
    assert policy.kl(parts_of(old), parts_of(new)).item() == pytest.approx(200 - math.log(2))


def test_continuous_actions():
    mean, spread = 0.8, 0.3
    inputs, other = torch.tensor([[mean, math.log(spread)]]), torch.tensor([[0.0, 0.0]])
    normal = stats.norm(mean, spread)
    kl = integrate.quad(lambda x: normal.pdf(x) * (normal.logpdf(x) - stats.norm.logpdf(x)), -2, 4)
    squashing = normal.expect(lambda x: np.log(1 - np.tanh(x) ** 2), lb=-2, ub=4)
    for kind, entropy, bound in (
        (rllibs.TorchDiagGaussian, normal.entropy(), 0.99),
        (rllibs.TorchSquashedGaussian, normal.entropy() + squashing, math.atanh(0.99)),
    ):
        parts = parts_of(kind.from_logits(inputs))
        assert policy.entropy_share(parts).item() == pytest.approx(math.exp(entropy) / 2, rel=0.01)
        at_bounds = normal.sf(bound) + normal.cdf(-bound)
        assert policy.at_bounds_share(parts).item() == pytest.approx(at_bounds, abs=1e-6)
        moved = policy.kl(parts, parts_of(kind.from_logits(other)))
        assert moved.item() == pytest.approx(kl[0], rel=1e-4)


def test_an_action_of_several_parts_has_the_sum_of_their_kls_and_the_mean_of_their_entropies():
    def of(logits):
        choices = rllibs.TorchMultiCategorical.from_logits(torch.tensor([logits]), [2, 2])
        vector = rllibs.TorchDiagGaussian.from_logits(torch.zeros(1, 2))
        return parts_of(rllibs.TorchMultiDistribution({"a": choices, "b": vector}))

    leaning, even = special.softmax([0, 2]), [0.5, 0.5]
    kl = policy.kl(of([0.0, 2, 2, 0]), of([0.0] * 4))
    assert kl.item() == pytest.approx(2 * stats.entropy(leaning, even))
    share = (2 * stats.entropy(leaning, base=2) + 1) / 3
    assert policy.entropy_share(of([0.0, 2, 2, 0])).item() == pytest.approx(share)


class WithFunctions(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.hidden = nn.Conv2d(1, 16, 3), nn.Linear(16, 20)

    def forward(self, images):
        features = torch.relu(self.convolution(images / 255)).mean((2, 3))
        return self.hidden(features).tanh()


@pytest.mark.parametrize(("dead", "saturated", "share"), [(4, 0, 0.25), (0, 15, 0.75)])
def test_idle_units_of_a_network_that_calls_its_activations_as_functions(dead, saturated, share):
    network, activations = WithFunctions(), Activations()
    with torch.no_grad():
        network.convolution.weight.fill_(0.1)
        network.convolution.bias[:] = torch.tensor([-9.0] * dead + [0] * (16 - dead))
        network.hidden.weight.zero_()
        network.hidden.bias[:saturated] = 9
    with activations.of(network):
        network(torch.full((5, 1, 6, 6), 51.0))
    assert activations.dormant_share() == share
    assert activations.first_input.max() == pytest.approx(0.2)


def test_a_sample_of_large_images_has_fewer_steps():
    batch = {"obs": torch.zeros(1).expand(1000, 84, 84, 4), "rewards": torch.zeros(1000)}
    assert len(samples.sample_of(batch, in_order=False)["obs"]) == 2**21 // (84 * 84 * 4)
