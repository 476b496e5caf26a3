"""Heads for PPO on one shared encoder."""

from ray.rllib.core.rl_module import MultiRLModule
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


class Encoder(TorchRLModule):
    def setup(self):
        self.layer = nn.Linear(self.observation_space.shape[0], self.model_config["width"])


class Head(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.policy = nn.Linear(self.model_config["width"], self.action_space.n)
        self.value = nn.Linear(self.observation_space.shape[0], 1)

    def compute_values(self, batch, embeddings=None):
        return self.value(batch["obs"]).squeeze(-1)


class Together(MultiRLModule):
    def _forward(self, batch, **_):
        encode, gain = self["encoder"].layer, self.model_config["gain"]
        return {
            name: {"action_dist_inputs": self[name].policy(gain * encode(part["obs"]))}
            for name, part in batch.items()
        }

    _forward_inference = _forward_exploration = _forward_train = _forward
