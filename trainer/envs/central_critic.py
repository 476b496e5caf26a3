"""A value function that sees all agents' observations, beside an actor that sees only its own.

An env runner notes the joint observation in each agent's info. There it stays with the agent's own
step through turns, late arrivals and cuts, and it is also there for the last step's bootstrap.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.models.configs import MLPHeadConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from trainer.envs.interfaces import AgentID

COLUMN = "all_observations"
"""Each agent's latest observation, then a 1 for each that is present, then a 1 for this agent.

The agents are in the order of their names. One that is absent has zeros.
"""
_INFO = "rlweb_all_observations"


class _OverAllAgents(ConnectorV2):
    def __init__(self, *args: object, sizes: Mapping[AgentID, int], **kwargs: object) -> None:
        """`sizes` holds the length of each agent's observation."""
        self.sizes = sizes
        self.places = {agent: place for place, agent in enumerate(sizes)}
        self.starts = np.cumsum([0, *sizes.values()]).tolist()
        self.width = self.starts[-1] + len(sizes)
        super().__init__(*args, **kwargs)

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[()], dict[str, object]]:
        return (), {"sizes": self.sizes}


class NoteAllObservations(_OverAllAgents):
    """Runs on env runners, after all that changes observations. It adds nothing to the batch."""

    def __call__(
        self, *, batch: dict[str, Any], episodes: list[MultiAgentEpisode], **_: object
    ) -> dict[str, Any]:
        for episode in episodes:
            stepped, joint = episode.get_agents_that_stepped(), np.zeros(self.width, np.float32)
            for agent, own in episode.agent_episodes.items():
                place = self.places.get(agent)
                if place is not None and (agent in stepped or not own.is_done):
                    start, end = self.starts[place : place + 2]
                    joint[start:end] = np.ravel(own.get_observations(-1))
                    joint[self.starts[-1] + place] = 1
            for agent in stepped:
                own = episode.agent_episodes[agent]
                # The environment may give the same dict again, so it is left as it is.
                own.infos.set({**(own.get_infos(-1) or {}), _INFO: joint}, at_indices=-1)
        return batch


class AddAllObservations(_OverAllAgents):
    """Runs on learners, and adds the critic's column to the train batch."""

    def __call__(
        self, *, batch: dict[str, Any], episodes: list[MultiAgentEpisode], **_: object
    ) -> dict[str, Any]:
        for own in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=False):
            if not (steps := len(own)):
                continue
            rows = np.zeros((steps, self.width + len(self.sizes)), np.float32)
            for step, info in enumerate(own.get_infos(slice(0, steps))):
                # RLlib makes up the last step of an agent that ends unseen. Its value is unused.
                if info and _INFO in info:
                    rows[step, : self.width] = info[_INFO]
            if own.agent_id in self.places:
                rows[:, self.width + self.places[own.agent_id]] = 1
            self.add_n_batch_items(batch, COLUMN, rows, steps, own)
        return batch


class CentralCriticModule(DefaultPPOTorchRLModule):
    """RLlib's actor for PPO, with a critic of the same layers over all agents' observations."""

    def __init__(self, *, model_config: dict[str, Any], **kwargs: Any) -> None:
        # With shared layers, RLlib builds no second encoder. Only the actor uses the one it builds.
        super().__init__(model_config=model_config | {"vf_share_layers": True}, **kwargs)

    def setup(self) -> None:
        super().setup()
        model = vars(DefaultModelConfig()) | self.model_config
        sizes = model["observation_sizes"]
        inputs = int(np.prod(self.observation_space.shape)) + sum(sizes) + 2 * len(sizes)
        self.vf = MLPHeadConfig(
            input_dims=[inputs],
            hidden_layer_dims=[*model["fcnet_hiddens"], *model["head_fcnet_hiddens"]],
            hidden_layer_activation=model["fcnet_activation"],
            hidden_layer_use_layernorm=model["fcnet_use_layernorm"],
            hidden_layer_weights_initializer=model["fcnet_kernel_initializer"],
            hidden_layer_weights_initializer_config=model["fcnet_kernel_initializer_kwargs"],
            hidden_layer_bias_initializer=model["fcnet_bias_initializer"],
            hidden_layer_bias_initializer_config=model["fcnet_bias_initializer_kwargs"],
            output_layer_dim=1,
        ).build(framework="torch")

    def compute_values(self, batch: dict[str, Any], embeddings: object = None) -> torch.Tensor:
        joint = batch[COLUMN]
        own = batch[Columns.OBS].reshape(*joint.shape[:-1], -1)
        return self.vf(torch.cat([own, joint], dim=-1)).squeeze(-1)
