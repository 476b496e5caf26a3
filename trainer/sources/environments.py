"""Makes the environment that a config names, as an env runner of RLlib's would."""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium
from gymnasium.envs.registration import EnvSpec
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.env_context import EnvContext

from trainer import ray_internals
from trainer.envs.interfaces import GymEnv
from trainer.user_code import CodeError


@dataclass(frozen=True)
class ConfigRecipe:
    env: str | Callable[[EnvContext], GymEnv] | None
    """A class or function, or a name that Tune or Gymnasium knows."""

    def make(self, env_config: EnvContext) -> GymEnv:
        return self.creator()(env_config)

    def creator(self) -> Callable[[EnvContext], GymEnv]:
        if not self.env:
            raise CodeError("The config names no environment, so there is none to play in.")
        return ray_internals.env_creator(self.env) if isinstance(self.env, str) else self.env


class GymRegistration(RLlibCallback):
    """Takes a `gymnasium.register` to the remote env runners, which do not run the script."""

    def __init__(self, registered: EnvSpec) -> None:
        gymnasium.registry.setdefault(registered.id, registered)
