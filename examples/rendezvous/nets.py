"""One small trunk, under both the policy and the value."""

from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


class WalkerNet(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        width = self.model_config["width"]
        self.trunk = nn.Sequential(nn.Linear(self.observation_space.shape[0], width), nn.Tanh())
        self.policy = nn.Linear(width, self.action_space.n)
        self.value = nn.Linear(width, 1)

    def _forward(self, batch, **kwargs):
        return {Columns.ACTION_DIST_INPUTS: self.policy(self.trunk(batch[Columns.OBS]))}

    def compute_values(self, batch, embeddings=None):
        return self.value(self.trunk(batch[Columns.OBS])).squeeze(-1)
