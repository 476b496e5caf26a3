"""Environments and networks for the tests of replays and of a reward's terms."""

FILES = {
    "inside.py": """
        import gymnasium
        import numpy as np
        import torch
        from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
        from ray.rllib.connectors.connector_v2 import ConnectorV2
        from ray.rllib.core.rl_module.apis import ValueFunctionAPI
        from ray.rllib.core.rl_module.torch import TorchRLModule
        from ray.rllib.env.multi_agent_env import MultiAgentEnv

        SEEN = []

        class Walk(gymnasium.Env):
            # It is cut off after `length` steps, unless it `ends`.
            def __init__(self, length=12, ends=False, actions="discrete", masks=False, image=False):
                self.length, self.ends, self.masks = length, ends, masks
                self.observation_space = Box(-9, 9, [10, 10, 1] if image else [3])
                self.action_space = {
                    "discrete": Discrete(3, start=5),
                    "many": Discrete(100),
                    "box": Box(np.float32([0, -4]), np.float32([10, 4])),
                    "nested": Dict(a=MultiDiscrete([2, 3]), b=Box(-2, 2, [1])),
                }[actions]
            def seen(self):
                SEEN.append(self.np_random.uniform(-2, 2, self.observation_space.shape).astype("f"))
                return SEEN[-1].copy()
            def mask(self):
                return {"action_mask": np.arange(3) != self.t % 3} if self.masks else {}
            def reset(self, *, seed=None, options=None):
                super().reset(seed=seed)
                self.t = 0
                SEEN.clear()
                return self.seen(), self.mask()
            def step(self, action):
                self.t += 1
                # An integer at some steps, and a fraction at others.
                gain, effort = (2.5 if self.t % 2 else 0), 0.25 * self.t
                info = {"reward_gain": gain, "effort_cost": effort, "x": 7.0, **self.mask()}
                over = self.t == self.length
                return self.seen(), gain - effort, over and self.ends, over and not self.ends, info

        class Uneven(Walk):
            # Its first episode is shorter in each further copy, so that the copies are out of step.
            made = 0
            def __init__(self):
                super().__init__(ends=True)
                Uneven.made += 1
                self.early = Uneven.made % 2
            def reset(self, **options):
                first = super().reset(**options)
                self.t = self.early
                return first
            def step(self, action):
                self.early = 0
                return super().step(action)

        class Turns(MultiAgentEnv):
            # Two agents take turns, and each is paid on the other's turn too.
            def __init__(self, config=None):
                super().__init__()
                self.together = (config or {}).get("together")
                self.agents = self.possible_agents = ["a", "b"]
                self.observation_spaces = dict.fromkeys(self.agents, Box(-9, 9, [3]))
                self.action_spaces = dict.fromkeys(self.agents, Discrete(3))
            def seen(self, agents):
                agents = self.agents if self.together else agents
                SEEN.append({a: self.np_random.uniform(-2, 2, 3).astype("f") for a in agents})
                return {agent: seen.copy() for agent, seen in SEEN[-1].items()}
            def reset(self, *, seed=None, options=None):
                super().reset(seed=seed)
                self.t = 0
                SEEN.clear()
                return self.seen("a"), {}
            def step(self, actions):
                self.t += 1
                over = self.t == 7
                paid = {"a": self.t - 0.5, "b": -self.t - 0.5}
                seen = self.seen("ab" if over else "ab"[self.t % 2])
                infos = {
                    a: {"rewards": {"score": paid[a] + 0.5, "time": -0.5}, "t": 1} for a in seen
                }
                return seen, paid, {"__all__": False}, {"__all__": over}, infos

        class Linear(TorchRLModule, ValueFunctionAPI):
            def setup(self):
                self.actor, self.critic = torch.nn.Linear(3, 3), torch.nn.Linear(3, 1)
            def _forward(self, batch, **kwargs):
                return {"action_dist_inputs": self.actor(batch["obs"])}
            def compute_values(self, batch, embeddings=None):
                return self.critic(batch["obs"]).squeeze(-1)

        class Tenth(ConnectorV2):
            def __call__(self, *, batch, episodes, **kwargs):
                for own in self.single_agent_episode_iterator(episodes, False):
                    scaled = [reward / 10 for reward in own.get_rewards()]
                    self.add_n_batch_items(batch, "rewards", scaled, len(own), own)
                return batch

        def rarely_main(agent, episode, **kwargs):
            return "main" if agent == "a" and np.random.random() < 0.3 else "random"
    """
}
