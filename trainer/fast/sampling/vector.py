"""Steps Gymnasium's vector of environments without its dispatch on spaces and its deep copies."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList


def speed_up(env: Any) -> None:
    """Replaces the `step` of a runner's environment, if its observations and actions are arrays."""
    if (
        type(env) is DictInfoToList
        and "step" not in vars(env)
        and type(env.env) is SyncVectorEnv
        and env.env.autoreset_mode == AutoresetMode.NEXT_STEP
        and type(env.single_observation_space) is Box
        and type(env.action_space) in (Box, MultiDiscrete)
    ):
        vars(env)["step"] = partial(_step, env)


def _step(wrapper: Any, actions: Any) -> tuple[Any, ...]:
    vector = wrapper.env
    # A callback may have wrapped the vector's own `step`.
    if "step" in vars(vector) or type(actions) is not np.ndarray or len(actions) != vector.num_envs:
        return DictInfoToList.step(wrapper, actions)
    observations, rewards = vector._env_obs, vector._rewards
    terminated, truncated = vector._terminations, vector._truncations
    infos: dict[str, Any] = {}
    for index, env in enumerate(vector.envs):
        if vector._autoreset_envs[index]:
            observations[index], info = env.reset()
            rewards[index] = terminated[index] = truncated[index] = False
        else:
            outcome = env.step(actions[index])
            observations[index], rewards[index], terminated[index], truncated[index], info = outcome
        if info != {}:
            infos = vector._add_info(infos, info, index)
    vector._autoreset_envs = terminated | truncated
    batch, expected = np.array(observations), vector._observations
    if batch.dtype != expected.dtype or batch.shape != expected.shape:
        batch = np.stack(observations, out=expected).copy()  # It casts, or raises.
    by_env = wrapper._convert_info_to_list(infos)
    return batch, rewards.copy(), terminated.copy(), truncated.copy(), by_env
