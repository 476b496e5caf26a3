"""Settings that are each valid and do not run together.

RLlib's own error for these names no field, misleads, or comes only once the job has started.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gymnasium.spaces import Box

from trainer.envs.agents import Agent
from trainer.spec.batches import BATCH, PER_LEARNER, batch_in_use
from trainer.spec.blocks.modules import TRAINED
from trainer.spec.building.datasets import UPDATES
from trainer.spec.fields.catalog import EVALUATION, MODEL
from trainer.spec.model import Spec
from trainer.spec.observations import (
    FLATTEN,
    FRAME_STACK,
    NORMALIZE,
    REWARD_SCALE,
    clips_rewards,
    frames_of,
    is_flattened,
    is_image,
    is_scaled,
    moves_channels,
    without_masks,
)
from trainer.spec.problems import Problems

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig

FRAGMENT = "env_runners.rollout_fragment_length"
MINIBATCH = "training.minibatch_size"
BUFFER = "training.replay_buffer_config.type"


def check_combinations(spec: Spec, config: AlgorithmConfig, problems: Problems) -> None:
    if spec.effective(BATCH) and not spec.is_custom:
        _check_batches(spec, config, problems)
    _check_runners(spec, config, problems)
    _check_evaluation(config, problems)
    for refusal in spec.adapter.check_settings(spec):
        problems.error(*refusal)
    for path, value in spec.values.items():
        if fault := _fault_in(path, value, spec):
            problems.error(path, fault, {path: None})
    for name, value in (spec.get(EVALUATION) or {}).items():
        if fault := _fault_in(name, value, spec):
            problems.error(EVALUATION, f"{name}: {fault}")
    if spec.effective(BUFFER):
        _check_replay(spec, config, problems)
    _check_lstm(spec, problems)
    if spec.get(REWARD_SCALE, 1) != 1:
        _check_reward_scale(spec, problems)
    if spec.trains_nothing and (spec.is_asynchronous or spec.effective(BUFFER)):
        message = f"With nothing to learn, {spec.algorithm} goes on with one iteration for ever."
        problems.error(TRAINED, message, {TRAINED: None} if spec.get(TRAINED) == [] else None)
    if spec.is_offline and not config.num_learners and not spec.get(UPDATES):
        problems.error(UPDATES, "With num_learners 0, RLlib needs this.", {UPDATES: 20})


def _check_batches(spec: Spec, config: AlgorithmConfig, problems: Problems) -> None:
    fragment, minibatch = config.rollout_fragment_length, spec.effective(MINIBATCH)
    n_step = spec.effective("training.n_step") or 1
    longest = max(n_step) if isinstance(n_step, list) else n_step
    if fragment != "auto" and fragment < longest:
        problems.error(FRAGMENT, f"It must be at least n_step, {longest}.", {FRAGMENT: "auto"})
    if spec.adapter.samples_each_batch:
        try:
            config.validate_train_batch_size_vs_rollout_fragment_length()
        except ValueError:
            at_once = max(config.num_env_runners, 1) * config.num_envs_per_env_runner * fragment
            batch = config.total_train_batch_size
            message = f"The runners sample {at_once:,} steps at a time, so a batch of {batch:,}"
            real = f"would really be {-(-batch // at_once) * at_once:,}, over 10% more."
            problems.error(FRAGMENT, f"{message} {real}", {FRAGMENT: "auto"})
    asked, used = config.total_train_batch_size, batch_in_use(config, spec.algorithm)
    if used != asked and not (problems.errors or spec.is_external):
        message = f"A batch is made of whole fragments, so it has {used:,} steps, not {asked:,}."
        problems.warn(BATCH if spec.get(BATCH) else PER_LEARNER, message)
    least = "reporting.min_train_timesteps_per_iteration"
    if spec.effective(least) and config.count_steps_by == "agent_steps":
        message = "RLlib does not count trained agent steps, so an iteration would never end."
        problems.error(least, message, {least: None})
    batch_size = config.train_batch_size_per_learner
    sequence = max(_sequences_of(spec), default=1)
    if minibatch and minibatch > batch_size:
        message = f"It must be at most each learner's batch, {batch_size:,}."
        problems.error(MINIBATCH, message, {MINIBATCH: batch_size})
    elif minibatch and minibatch < sequence:
        message = f"With an LSTM it must be at least max_seq_len, {sequence}."
        problems.error(MINIBATCH, message, {MINIBATCH: sequence})
    elif minibatch and spec.is_asynchronous:
        if fragment == "auto":
            problems.error(FRAGMENT, "With a minibatch_size, give a number.", {FRAGMENT: None})
        elif minibatch % fragment:
            message = f"It must be a multiple of rollout_fragment_length, {fragment}."
            problems.error(
                MINIBATCH, message, {MINIBATCH: max(minibatch // fragment, 1) * fragment}
            )


def _sequences_of(spec: Spec) -> list[int]:
    """Returns the `max_seq_len` of each LSTM."""
    shared = {key: spec.effective(f"{MODEL}.{key}") for key in ("use_lstm", "max_seq_len")}
    networks = (shared | spec.module(name).model_config for name in spec.named_modules or [""])
    return [network["max_seq_len"] for network in networks if network["use_lstm"]]


def _check_replay(spec: Spec, config: AlgorithmConfig, problems: Problems) -> None:
    buffer = spec.effective(BUFFER)
    right = ("MultiAgent" if spec.is_multi_agent else "") + buffer.removeprefix("MultiAgent")
    if buffer != right:
        agents = "Several agents need" if spec.is_multi_agent else "One agent needs"
        problems.error(BUFFER, f"{agents} {right}.", {BUFFER: right})
    capacity = "training.replay_buffer_config.capacity"
    if spec.effective(BATCH) and spec.effective(capacity) < config.total_train_batch_size:
        message = f"It must hold a batch of {config.total_train_batch_size:,}, and a whole episode."
        problems.error(capacity, message, {capacity: None})
    if isinstance(steps := spec.get("training.n_step"), list) and steps[0] >= steps[1]:
        problems.error("training.n_step", "The second number of a range is above the first.")


def _check_lstm(spec: Spec, problems: Problems) -> None:
    lstm, buffer = "rl_module.model_config.use_lstm", spec.effective(BUFFER) or ""
    if _sequences_of(spec) and ((buffer and spec.is_multi_agent) or not spec.adapter.lstm):
        which = f"multi-agent {spec.algorithm}" if spec.is_multi_agent else spec.algorithm
        problems.error(
            lstm, f"RLlib's {which} fails at its first update with an LSTM.", {lstm: None}
        )
    elif spec.get(lstm) and "Prioritized" in buffer:
        message = "A prioritized buffer cannot hold an LSTM's sequences."
        problems.error(BUFFER, message, {BUFFER: "EpisodeReplayBuffer"})


def _check_reward_scale(spec: Spec, problems: Problems) -> None:
    if clips_rewards(spec):
        message = "The rewards are clipped. To scale them, set environment.clip_rewards to false."
        problems.error(REWARD_SCALE, message, {REWARD_SCALE: None})
    elif not spec.applies("environment.clip_rewards"):
        problems.error(REWARD_SCALE, f"{spec.algorithm} would not use it.", {REWARD_SCALE: None})


def _check_runners(spec: Spec, config: AlgorithmConfig, problems: Problems) -> None:
    local = "env_runners.create_local_env_runner"
    evaluates_here = config.evaluation_interval and not config.evaluation_num_env_runners
    samples_here = not (config.num_env_runners or spec.is_offline)
    if not config.create_local_env_runner and (samples_here or evaluates_here):
        job = "sample" if samples_here else "evaluate"
        problems.error(local, f"This leaves no env runner to {job}.", {local: None})


def _fault_in(name: str, value: object, spec: Spec) -> str:
    """Returns what is wrong with a value in a section or in `evaluation_config`, or ""."""
    if name.endswith("gym_env_vectorize_mode"):
        modes = ["sync"] if spec.is_multi_agent else ["sync", "async"]
        if spec.recipe.has_vector_form:
            modes.append("vector_entry_point")
        return "" if value in modes else f"{spec.env} runs only in {' or '.join(modes)} mode."
    has_own_learner = spec.code.one("learner") or spec.code.one("algorithm")
    if name in spec.adapter.needs_own_learner and value and not has_own_learner:
        return spec.adapter.needs_own_learner[name]
    has_connectors = any(path.endswith("connectors") for path, _ in spec.code.names())
    if "add_default_connectors_to" in name and not value and not has_connectors:
        return "Without RLlib's connectors or some of your own, nothing builds the batches."
    if not re.search("custom_resources_|num_[cg]pus_", name):
        return ""
    amounts = value if isinstance(value, dict) else {"": value}
    if own := amounts.keys() & {"CPU", "GPU", "memory", "object_store_memory", "bundle"}:
        return f"{own.pop()} is one of Ray's own resources, not a custom one."
    if any(isinstance(amount, float) and 0 < amount < 0.0001 for amount in amounts.values()):
        return "Ray counts resources in steps of 0.0001."
    return ""


def _check_evaluation(config: AlgorithmConfig, problems: Problems) -> None:
    parallel = "evaluation.evaluation_parallel_to_training"
    if config.evaluation_parallel_to_training and not config.evaluation_num_env_runners:
        problems.error(parallel, "This needs an evaluation runner of its own.", {parallel: None})
    if config.evaluation_duration == "auto" and not config.evaluation_parallel_to_training:
        duration = "evaluation.evaluation_duration"
        problems.error(duration, "auto needs evaluation_parallel_to_training.", {duration: None})


def check_exploration(spec: Spec, agents: Sequence[Agent], problems: Problems) -> None:
    explore = "env_runners.explore"
    is_continuous = any(isinstance(agent.action_space, Box) for agent in agents)
    if spec.is_asynchronous and is_continuous and not spec.effective(explore):
        message = f"RLlib's {spec.algorithm} cannot learn from greedy continuous actions."
        problems.error(explore, message, {explore: None})


def check_observations(spec: Spec, agents: Sequence[Agent], problems: Problems) -> None:
    for path, is_on in (
        (NORMALIZE, spec.get(NORMALIZE)),
        (FRAME_STACK, frames_of(spec) > 1),
    ):
        if is_on and spec.is_offline:
            message = "RLlib's connector acts on env runners, and a data set passes through none."
            problems.error(path, message, {path: None if path == NORMALIZE else 1})
    if spec.code.named("connectors"):
        return
    for agent in without_masks(spec, agents):
        is_array = isinstance(agent.observation_space, Box) or is_flattened(spec, agent)
        if frames_of(spec) > 1 and not is_array:
            problems.error(FLATTEN, "Only arrays can be stacked.", {FLATTEN: None})
        _check_image_shape(spec, agent, problems)
        if spec.is_offline and is_scaled(spec, agent):
            message = "RLlib's networks cannot take a data set's images of whole numbers."
            problems.error(FLATTEN, message, {FLATTEN: True})


def _check_image_shape(spec: Spec, agent: Agent, problems: Problems) -> None:
    wanted, space = spec.adapter.image_shape, agent.observation_space
    if not (wanted and is_image(space)) or is_flattened(spec, agent) or spec.code.has_own_network:
        return
    shape = space.shape or ()
    *sides, channels = (*shape[1:], shape[0]) if moves_channels(spec, agent) else shape
    if (seen := (*sides, channels * frames_of(spec))) != wanted:
        message = (
            f"{spec.algorithm} takes images only of the shape {wanted}, not {seen}. "
            "Resize them with a wrapper in code.wrappers, or flatten them."
        )
        problems.error(FLATTEN, message, {FLATTEN: True})
