"""The training benchmark's cases, in terms that RLlib and Stable-Baselines3 both have."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Case:
    algorithm: str
    env: str
    envs: int
    fragment: int
    """The steps of each environment between two updates."""
    batch: int
    """The rows of one gradient step."""
    width: int
    """The size of each hidden layer."""
    epochs: int = 1
    variant: str = ""


WARM_UP = 1000
"""The env steps before DQN and SAC learn. No timing includes them."""

MATCHED = {
    "ppo-cartpole": Case("PPO", "CartPole-v1", 32, 64, 512, 64, epochs=8),
    "ppo-pendulum": Case("PPO", "Pendulum-v1", 1, 2048, 64, 64, epochs=10),
    "dqn-cartpole": Case("DQN", "CartPole-v1", 1, 4, 32, 64),
    "dqn-acrobot": Case("DQN", "Acrobot-v1", 4, 1, 128, 256),
    "sac-pendulum": Case("SAC", "Pendulum-v1", 1, 1, 256, 256),
    "sac-mountain-car": Case("SAC", "MountainCarContinuous-v0", 1, 2, 64, 64),
}
"""Those that Stable-Baselines3 runs too."""

CASES = MATCHED | {
    "ppo-own-code": replace(MATCHED["ppo-cartpole"], variant="own code"),
    "dqn-own-code": replace(MATCHED["dqn-cartpole"], variant="own code"),
    "sac-own-code": Case("SAC", "Pendulum-v1", 1, 2, 64, 128, variant="own code"),
    "dqn-rainbow": replace(MATCHED["dqn-cartpole"], variant="rainbow"),
    "ppo-four-agents": Case("PPO", "CartPole-v1", 16, 100, 512, 64, 8, variant="four agents"),
    "ppo-pong": Case("PPO", "ALE/Pong-v5", 8, 64, 256, 256, epochs=4, variant="atari"),
    "appo-remote-runner": Case("APPO", "CartPole-v1", 16, 32, 512, 64),
}
