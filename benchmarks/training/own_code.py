"""What a user might bring: a network, a Learner with a further loss term, and episode callbacks."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


def _layers(inputs: int, width: int, outputs: int) -> nn.Module:
    hidden = (nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


class ActorCritic(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        inputs, width = self.observation_space.shape[0], self.model_config["fcnet_hiddens"][0]
        self.actor = _layers(inputs, width, self.action_space.n)
        self.critic = _layers(inputs, width, 1)

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return {"action_dist_inputs": self.actor(batch["obs"])}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        return self.critic(batch["obs"]).squeeze(-1)


class QNetwork(TorchRLModule, QNetAPI, TargetNetworkAPI):
    def setup(self) -> None:
        inputs, width = self.observation_space.shape[0], self.model_config["fcnet_hiddens"][0]
        self.q = _layers(inputs, width, self.action_space.n)

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.q)

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.q, self.target)]

    def compute_q_values(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {"qf_preds": self.q(batch["obs"])}

    def forward_target(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {"qf_preds": self.target(batch["obs"])}

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        greedy = self.q(batch["obs"]).argmax(-1)
        explores = torch.rand(greedy.shape) < 0.05
        return {"actions": torch.randint_like(greedy, self.action_space.n).where(explores, greedy)}

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return {
            "qf_preds": self.q(batch["obs"]),
            "qf_target_next_preds": self.target(batch["new_obs"]),
        }


class SoftActorCritic(DefaultSACTorchRLModule):
    def setup(self) -> None:
        super().setup()
        self.pi = nn.Sequential(nn.LayerNorm(self.catalog.latent_dims[0]), self.pi)


class _WithPenalty:
    """Adds a penalty on the size of the network's outputs, and logs it."""

    def compute_loss_for_module(self, *, module_id: str, fwd_out: Any, **given: Any) -> Any:
        loss = super().compute_loss_for_module(module_id=module_id, fwd_out=fwd_out, **given)
        penalty = fwd_out.get("action_dist_inputs", fwd_out.get("qf_preds")).square().mean()
        self.metrics.log_value((module_id, "penalty"), penalty, window=1)
        return loss + 1e-4 * penalty


class PPOLearner(_WithPenalty, PPOTorchLearner):
    pass


class DQNLearner(_WithPenalty, DQNTorchLearner):
    pass


class SACLearner(_WithPenalty, SACTorchLearner):
    pass


class Furthest(RLlibCallback):
    def on_episode_start(self, *, episode: Any, **_: Any) -> None:
        episode.custom_data["furthest"] = 0.0

    def on_episode_step(self, *, episode: Any, **_: Any) -> None:
        position = abs(float(episode.get_observations(-1)[0]))
        episode.custom_data["furthest"] = max(episode.custom_data["furthest"], position)

    def on_episode_end(self, *, episode: Any, metrics_logger: Any, **_: Any) -> None:
        metrics_logger.log_value("furthest", episode.custom_data["furthest"], reduce="mean")


CLASSES = {
    "PPO": (ActorCritic, PPOLearner),
    "DQN": (QNetwork, DQNLearner),
    "SAC": (SoftActorCritic, SACLearner),
}
