"""Every use of a private name of Ray or RLlib. A test fails when an upgrade moves one."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

LEARNER_QUEUE = "_learner_thread_in_queue"
"""The attribute of an IMPALA or APPO Learner."""


def free_job_agent_port() -> None:
    """Let the next `ray.init` choose its job agent's port.

    It offers no argument for this, and a second head on the fixed port starts but takes no jobs.
    """
    from ray._private.parameter import RayParams

    parameters = list(inspect.signature(RayParams).parameters.values())
    position = [parameter.name for parameter in parameters].index("dashboard_agent_listen_port")
    defaults = [parameter.default for parameter in parameters]
    defaults[position] = 0
    RayParams.__init__.__defaults__ = tuple(defaults)


def keep_trial_folders_in(folder: Path) -> None:
    """Each Algorithm makes an empty trial folder, by default in the user's `~/ray_results`."""
    from ray.tune.trainable import trainable

    trainable.DEFAULT_STORAGE_PATH = str(folder)


def trial_folder(algorithm: Any) -> str:
    """Returns the name of a Tune trial's folder, or an empty one outside Tune.

    RLlib drops what Tune tells of the trial, so an Algorithm's `trial_name` is always "default".
    """
    return algorithm._storage.trial_dir_name if algorithm._storage else ""


def seed_environments(env_runner: Any, seed: int | None) -> None:
    """Set the seed that a runner gives its vector of environments at each forced reset."""
    env_runner._seed = seed


def spare_discrete_actions(env_runner: Any) -> None:
    """RLlib copies each action in order to scale it, though it leaves a discrete one as it is."""
    from gymnasium.spaces import Discrete, MultiDiscrete
    from ray.rllib.connectors.module_to_env import NormalizeAndClipActions
    from ray.rllib.utils.spaces.space_utils import flatten_space

    for connector in env_runner._module_to_env.connectors:
        if isinstance(connector, NormalizeAndClipActions):
            parts = flatten_space(connector.input_action_space)
            if all(isinstance(part, Discrete | MultiDiscrete) for part in parts):
                connector.normalize_actions = connector.clip_actions = False


def held_resources() -> dict[str, float]:
    """What the calling actor holds, by Ray's own names, such as `CPU_group_1_<group id>`."""
    from ray._private.worker import global_worker

    held = global_worker.core_worker.resource_ids()
    return {name: sum(amount for _, amount in slots) for name, slots in held.items()}


def aggregators(algorithm: Any) -> Any:
    """The manager of an Algorithm's aggregator actors, or None."""
    return algorithm._aggregator_actor_manager


def settle_newcomers(chunk: Any) -> None:
    """An agent that joins on a chunk's last step has a pending reward and no pending action.

    A replay buffer raises KeyError when it joins such a chunk to the one before.
    """
    for agent in chunk._hanging_rewards_end.keys() - chunk._hanging_actions_end.keys():
        del chunk._hanging_rewards_end[agent]


def time_total(algorithm: Any) -> float:
    return algorithm._time_total


def set_time_total(algorithm: Any, seconds: float) -> None:
    """`time_total_s` is no part of an Algorithm's state."""
    algorithm._time_total = seconds


def apply_lr_schedules(learner: Any, env_steps: int) -> None:
    """A restored optimizer has the saved rate, and would keep it for the whole of one update."""
    for optimizer, schedule in learner._optimizer_lr_schedules.items():
        learner._set_optimizer_lr(optimizer, lr=schedule.update(timestep=env_steps))


def target_updates(learner: Any) -> dict[str, int]:
    """The step at which each module's target network was last updated. It can be written to."""
    public = getattr(learner, "last_update_ts_by_mid", {})
    return getattr(learner, "_last_update_ts_by_mid", public)


def set_warm_up(algorithm: Any, steps: int) -> None:
    """A built Algorithm's config is frozen."""
    object.__setattr__(algorithm.config, "num_steps_sampled_before_learning_starts", steps)


def connectors_to_module(env_runner: Any) -> list[Any]:
    return env_runner._env_to_module.connectors


def learn_statistics(normaliser: Any, learns: bool) -> None:
    """A MeanStdFilter takes `update_stats` only as it is built."""
    normaliser._update_stats = learns


def remote_runners(group: Any) -> list[Any]:
    """Their actors, healthy or not."""
    return list(group._worker_manager.actors().values())


def wrap_thread_updates(learner: Any, wrap: Callable[[Any], Any]) -> None:
    """The function that the learner's thread calls with each batch."""
    learner._learner_thread._update_method = wrap(learner._learner_thread._update_method)


def set_update_event(learner: Any, event: Any) -> None:
    """The one that `update` waits on until the thread has used a batch."""
    learner._agg_event = event


def connectors_to_env(env_runner: Any) -> list[Any]:
    return env_runner._module_to_env.connectors


def count_sampled(env_runner: Any, steps: int, episodes: int) -> None:
    """The metrics by which an Algorithm knows when it has a batch."""
    env_runner._increase_sampled_metrics(steps, episodes)


@cache
def keep_modules_of_late_agents() -> None:
    """Makes an episode that takes in a later chunk take the modules of that chunk's agents too.

    Without them, a multi-agent replay buffer raises KeyError once it is full and evicts an episode
    that an agent joined late.
    """
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

    concat = MultiAgentEpisode.concat_episode

    def concat_episode(self: Any, other: Any) -> None:
        self._agent_to_module_mapping = (
            other._agent_to_module_mapping | self._agent_to_module_mapping
        )
        concat(self, other)

    MultiAgentEpisode.concat_episode = concat_episode
