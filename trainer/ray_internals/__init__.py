"""Every use of a private name of Ray or RLlib. `messages` has all matching on their text.

A test fails when an upgrade changes one of them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from threading import Event

    from ray._private.worker import RayContext
    from ray.actor import ActorHandle
    from ray.rllib.algorithms import Algorithm, AlgorithmConfig
    from ray.rllib.connectors.connector_v2 import ConnectorV2
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.core.learner.learner import Learner
    from ray.rllib.core.learner.learner_group import LearnerGroup
    from ray.rllib.core.rl_module import RLModuleSpec
    from ray.rllib.env.env_runner import EnvRunner
    from ray.rllib.env.env_runner_group import EnvRunnerGroup
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
    from ray.rllib.utils.actor_manager import FaultTolerantActorManager
    from ray.rllib.utils.schedules.scheduler import Scheduler

LEARNER_QUEUE = "_learner_thread_in_queue"
"""The attribute that holds the queue of an IMPALA or APPO Learner."""
TRAINING_ITERATION = "_run_one_training_iteration"
"""An Algorithm's method for the part of an iteration that is not evaluation."""
BUILD_BATCH, GRADIENT_STEP = "_make_batch_if_necessary", "_update"
"""A Learner's methods that run its connectors, and that train on one minibatch."""


def keep_trial_folders_in(folder: Path) -> None:
    """Sets where each Algorithm makes its `logdir`, in place of `~/ray_results`."""
    from ray.tune.trainable import trainable

    trainable.DEFAULT_STORAGE_PATH = str(folder)


def forbid_ray() -> None:
    """Makes each call to Ray fail at once. In a fork, it would wait for threads that are gone."""
    from ray._private.worker import global_worker

    # If nothing held on to them, they would shut their connections down.
    global_worker.forbidden = dict(vars(global_worker))
    global_worker.core_worker = global_worker.gcs_client = None
    global_worker.mode = 0  # Any mode counts as connected, so that no second Ray is started.


def trial_folder(algorithm: Algorithm) -> str:
    """Returns the name of a Tune trial's folder, or an empty one outside Tune.

    RLlib drops what Tune tells of the trial, so an Algorithm's `trial_name` is always "default".
    """
    return algorithm._storage.trial_dir_name if algorithm._storage else ""


def seed_environments(env_runner: EnvRunner, seed: int | None) -> None:
    """Sets the seed that a runner gives its vector of environments at each forced reset."""
    env_runner._seed = seed


def spare_discrete_actions(env_runner: EnvRunner) -> None:
    """Switches off the scaling of discrete actions, which only copies them."""
    from gymnasium.spaces import Discrete, MultiDiscrete
    from ray.rllib.connectors.module_to_env import NormalizeAndClipActions
    from ray.rllib.utils.spaces.space_utils import flatten_space

    for connector in env_runner._module_to_env.connectors:
        if isinstance(connector, NormalizeAndClipActions):
            parts = flatten_space(connector.input_action_space)
            if all(isinstance(part, Discrete | MultiDiscrete) for part in parts):
                connector.normalize_actions = connector.clip_actions = False


def held_resources() -> dict[str, float]:
    """Returns what the calling actor holds under Ray's own names for resources."""
    from ray._private.worker import global_worker

    held = global_worker.core_worker.resource_ids()
    return {name: sum(amount for _, amount in slots) for name, slots in held.items()}


class Resource(NamedTuple):
    name: str
    in_group: bool
    bundle: int | None


def parse_resource(name: str) -> Resource:
    """Reads a name such as `CPU`, or a placement group's `CPU_group_<id>` or `CPU_group_1_<id>`."""
    if match := re.fullmatch(r"(.+)_group_(?:(\d+)_)?[0-9a-f]{36}", name):
        return Resource(match[1], in_group=True, bundle=int(match[2]) if match[2] else None)
    return Resource(name, in_group=False, bundle=None)


def aggregators(algorithm: Algorithm) -> FaultTolerantActorManager | None:
    """Returns the manager of an Algorithm's aggregator actors, or None."""
    return algorithm._aggregator_actor_manager


def settle_newcomers(chunk: MultiAgentEpisode) -> None:
    """Drops the pending reward of each agent that joined on the chunk's last step.

    It has no pending action, so a replay buffer would raise KeyError as it joins two chunks.
    """
    for agent in chunk._hanging_rewards_end.keys() - chunk._hanging_actions_end.keys():
        del chunk._hanging_rewards_end[agent]


def time_total(algorithm: Algorithm) -> float:
    return algorithm._time_total


def set_time_total(algorithm: Algorithm, seconds: float) -> None:
    """Sets `time_total_s`, which is no part of an Algorithm's state."""
    algorithm._time_total = seconds


def apply_lr_schedules(learner: Learner, env_steps: int) -> None:
    """Sets each scheduled rate now. A restored optimizer would keep the saved one for an update."""
    for optimizer, schedule in learner._optimizer_lr_schedules.items():
        learner._set_optimizer_lr(optimizer, lr=schedule.update(timestep=env_steps))


def lr_schedules(learner: Learner) -> dict[Any, Scheduler]:
    """Returns the learner's own dict of each optimizer's rate, which is empty beside torch's."""
    return {} if getattr(learner, "_lr_schedulers", None) else learner._optimizer_lr_schedules


def optimizers(learner: Learner) -> list[tuple[str, str, Any]]:
    """Returns each optimizer, after its module and its name. One for all modules is included."""
    return [
        (module, name, optimizer)
        for module in learner._module_optimizers
        for name, optimizer in learner.get_optimizers_for_module(module)
    ]


def given_to(scheduler: Scheduler) -> Any:
    """Returns the constant or the schedule that a Scheduler was made of."""
    return scheduler._schedule.endpoints if scheduler.use_schedule else scheduler._curr_value


def module_configs(config: AlgorithmConfig) -> dict[str, AlgorithmConfig]:
    """Returns the copies that a config keeps for the modules with overrides, once they are read."""
    return config._per_module_overrides


def add_evaluation_runner(algorithm: Algorithm) -> None:
    """Builds the local evaluation runner of an Algorithm that was set up without evaluation."""
    from ray.rllib.env.env_runner_group import EnvRunnerGroup

    config = algorithm.config.get_evaluation_config_object()
    config.freeze()
    algorithm.eval_env_runner_group = EnvRunnerGroup(
        config=config,
        env_creator=algorithm._get_env_id_and_creator(config.env, config)[1],
        tune_trial_id=algorithm.trial_id,
    )
    algorithm.evaluation_config = config


def train_batch(learner: Learner, episodes: list[Any]) -> dict[str, Any]:
    """Returns each module's columns, as the learner's connectors make them of the episodes."""
    return learner._learner_connector(
        rl_module=learner.module,
        batch={},
        episodes=episodes,
        shared_data={},
        metrics=learner.metrics,
    )


def target_updates(learner: Learner) -> dict[str, int]:
    """Returns the learner's own dict of the step at which each target network was last updated."""
    public = getattr(learner, "last_update_ts_by_mid", {})
    return getattr(learner, "_last_update_ts_by_mid", public)


def set_warm_up(algorithm: Algorithm, steps: int) -> None:
    """Sets when learning starts, though a built Algorithm's config is frozen."""
    object.__setattr__(algorithm.config, "num_steps_sampled_before_learning_starts", steps)


def connectors_to_module(env_runner: EnvRunner) -> list[ConnectorV2]:
    return env_runner._env_to_module.connectors


def learn_statistics(normaliser: MeanStdFilter, learns: bool) -> None:
    """Sets the filter's `update_stats`, which it otherwise takes only as it is built."""
    normaliser._update_stats = learns


def remote_runners(group: EnvRunnerGroup) -> list[ActorHandle]:
    """Returns the actors of the group's remote env runners, healthy or not."""
    return list(group._worker_manager.actors().values())


def remote_actors(algorithm: Algorithm) -> dict[str, list[ActorHandle]]:
    """Returns the actors that an Algorithm has started, healthy or not, by kind."""
    groups = {
        "env runner": algorithm.env_runner_group,
        "evaluation runner": algorithm.eval_env_runner_group,
        "offline evaluation runner": getattr(algorithm, "offline_eval_runner_group", None),
        "learner": algorithm.learner_group,
    }
    managers = {kind: group._worker_manager for kind, group in groups.items() if group is not None}
    managers["aggregator"] = getattr(algorithm, "_aggregator_actor_manager", None)
    found = {kind: list(manager.actors().values()) for kind, manager in managers.items() if manager}
    if server := getattr(algorithm, "_env_runner_state_server", None):
        found["weights server"] = [server]
    return found


def local_learner(group: LearnerGroup) -> Learner | None:
    return group._learner


def nvml() -> Any:
    """Returns the bindings for NVIDIA's management library that come with Ray."""
    from ray._private.thirdparty import pynvml

    return pynvml


def wrap_thread_updates(learner: Learner, wrap: Callable[[Any], Any]) -> None:
    """Wraps the function that the learner's thread calls with each batch."""
    learner._learner_thread._update_method = wrap(learner._learner_thread._update_method)


def set_update_event(learner: Learner, event: Event) -> None:
    """Replaces the event that `update` waits on until the thread has used a batch."""
    learner._agg_event = event


def connectors_to_env(env_runner: EnvRunner) -> list[ConnectorV2]:
    return env_runner._module_to_env.connectors


def count_sampled(env_runner: EnvRunner, steps: int, episodes: int) -> None:
    """Adds to the metrics by which an Algorithm knows when it has a batch."""
    env_runner._increase_sampled_metrics(steps, episodes)


@cache
def keep_modules_of_late_agents() -> None:
    """Makes an episode that takes in a later chunk take the modules of that chunk's agents too.

    Without them, a multi-agent replay buffer raises KeyError once it is full and evicts an episode
    that an agent joined late.
    """
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

    concat = MultiAgentEpisode.concat_episode

    def concat_episode(self: MultiAgentEpisode, other: MultiAgentEpisode) -> None:
        self._agent_to_module_mapping = (
            other._agent_to_module_mapping | self._agent_to_module_mapping
        )
        concat(self, other)

    MultiAgentEpisode.concat_episode = concat_episode


def add_callback(runner: Any, callback: object) -> None:
    """Gives a built env runner one more callback, which its config does not name."""
    runner._callbacks.append(callback)


def connection() -> RayContext | None:
    """Returns what `ray.init` gave the process that is connected, or None if this one is not."""
    from ray._private.worker import RayContext, global_worker

    if not global_worker.connected:
        return None
    node_id = global_worker.core_worker.get_current_node_id().hex()
    return RayContext(dict(global_worker.node.address_info, node_id=node_id))


@contextmanager
def outside_the_placement_group() -> Iterator[None]:
    """Keeps the actors and tasks that are started meanwhile out of this actor's group."""
    from ray._private.worker import Worker

    captures = Worker.should_capture_child_tasks_in_placement_group
    Worker.should_capture_child_tasks_in_placement_group = False
    try:
        yield
    finally:
        Worker.should_capture_child_tasks_in_placement_group = captures


def start_actors_with(variables: dict[str, str], setup_hook: str) -> None:
    """Gives each actor that this process starts from now on these variables, and a setup hook.

    Ray takes both only for a whole job, and RLlib passes no `runtime_env` to its actors.
    """
    from ray._private.ray_constants import WORKER_PROCESS_SETUP_HOOK_ENV_VAR
    from ray.actor import ActorClass
    from ray.runtime_env import RuntimeEnv

    start = getattr(ActorClass._remote, "without_variables", ActorClass._remote)
    added = variables | {WORKER_PROCESS_SETUP_HOOK_ENV_VAR: setup_hook}

    def start_with_variables(actor_class: Any, args: Any, kwargs: Any, **options: Any) -> Any:
        own = dict(options.get("runtime_env") or {})
        options["runtime_env"] = RuntimeEnv(**own | {"env_vars": added | own.get("env_vars", {})})
        return start(actor_class, args=args, kwargs=kwargs, **options)

    start_with_variables.without_variables = start  # type: ignore[attr-defined]
    ActorClass._remote = start_with_variables


def leaves_of_distribution(distribution: Any) -> list[Any]:
    """Returns one of RLlib's distributions for each Box and each choice of an action, in order."""
    parts = getattr(distribution, "_flat_child_distributions", getattr(distribution, "_cats", None))
    if parts is None:
        return [distribution]
    return [leaf for part in parts for leaf in leaves_of_distribution(part)]


def torch_distribution(distribution: Any) -> Any:
    """Returns torch's distribution inside one of RLlib's. Any other is returned as it is."""
    return getattr(distribution, "_dist", distribution)


def keys_removed_by(flattening: ConnectorV2) -> list[str]:
    """Returns the `keys_to_remove` of a FlattenObservations."""
    return flattening._keys_to_remove


def module_specs(config: AlgorithmConfig) -> list[RLModuleSpec]:
    """Returns the RLModuleSpecs that the config was given, themselves and not copies."""
    given = config._rl_module_spec
    specs = getattr(given, "rl_module_specs", given)
    return list(specs.values()) if isinstance(specs, dict) else [specs] if specs else []


def has_own_batch_per_learner(config: AlgorithmConfig) -> bool:
    """Returns whether `train_batch_size_per_learner` is set, and not worked out from the total."""
    return config._train_batch_size_per_learner is not None


def given_model_config(config: AlgorithmConfig) -> Any:
    """Returns `model_config` as it was given. The property adds some settings of `training`."""
    return config._model_config


def env_creator(name: str) -> Callable[[Any], Any]:
    """Returns what makes an env runner's environment of a name: Tune's entry, or Gymnasium."""
    from ray.rllib.env.utils import _gym_env_creator
    from ray.tune.registry import ENV_CREATOR, _global_registry

    if _global_registry.contains(ENV_CREATOR, name):
        return _global_registry.get(ENV_CREATOR, name)
    return partial(_gym_env_creator, env_descriptor=name)
