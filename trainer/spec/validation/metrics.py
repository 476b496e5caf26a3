"""Which metrics a spec's run can log, so that no run waits for one that never comes."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase, translate
from functools import cache

from trainer.envs.agents import Agent
from trainer.spec.blocks.self_play import SNAPSHOTS
from trainer.spec.blocks.stopping import METRIC
from trainer.spec.model import Spec
from trainer.spec.opponents import WIN_RATE, fixed_opponents
from trainer.spec.problems import Problems, suggest

_ALWAYS = """iteration env_steps wall_time env_steps_per_second training_iteration timestamp
    memory_mb episodes_lost diagnostics/* random_play/*
    time_this_iter_s time_total_s time_since_restore iterations_since_restore
    num_env_steps_sampled_lifetime* num_training_step_calls_per_iteration mean_num_*
    timers/* perf/* fault_tolerance/* env_runner_group/* learner_group/* learners/__all_modules__/*
    """
_OF_ANY_LEARNER = """total_loss weights_seq_no
    num_module_steps_trained*
    module_train_batch_size_mean diff_num_grad_updates_vs_sampler_policy"""
_EVEN_IF_FROZEN = ("num_*trainable_parameters", "*_learning_rate", "gradients_*", "curr_*_coeff")


def check_stop(spec: Spec, agents: Sequence[Agent], problems: Problems) -> None:
    evaluates = spec.get("evaluation.evaluation_interval")
    if spec.get("stop.return") is not None and spec.is_offline and not evaluates:
        message = f"{spec.algorithm} plays episodes only to evaluate, so it would have no return."
        problems.error("stop.return", message, {"evaluation.evaluation_interval": 1})
    for path in (METRIC, "checkpoints.best_metric"):
        _check_metric(path, spec, agents, problems)


def _check_metric(path: str, spec: Spec, agents: Sequence[Agent], problems: Problems) -> None:
    name, evaluates = spec.get(path), spec.get("evaluation.evaluation_interval")
    if name and name.startswith("info_mean/"):
        problems.warn(path, "It holds only if an episode's last info has a number of that name.")
    if name and name.startswith("reward_term_"):
        problems.warn(
            path, "It holds only if the environment's infos have that term of the reward."
        )
    if name is None or can_log(name, spec, agents):
        return
    if name.startswith("evaluation") and not evaluates:
        fix = {"evaluation.evaluation_interval": 1}
        problems.error(path, "With no evaluation_interval, this run never evaluates.", fix)
    elif spec.has_source or any(key != "code.wrappers" for key, _ in spec.code.names()):
        problems.warn(path, "RLlib logs no such metric, so it holds only if your code logs it.")
    else:
        plain = [pattern for pattern in _patterns(spec, agents) if "*" not in pattern]
        by_last_part = [pattern for pattern in plain if pattern.endswith(f"/{name}")]
        hint = suggest(by_last_part[0] if by_last_part else name, plain)
        problems.error(path, f"This run will log no such metric.{hint}")


def can_log(name: str, spec: Spec, agents: Sequence[Agent]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in _patterns(spec, agents))


def logged_by_own_code(names: Iterable[str], spec: Spec) -> list[str]:
    """Returns the metrics among `names` that neither RLlib nor rlweb logs."""
    if not spec.has_own_code or spec.is_unread:
        return []
    known = re.compile("|".join(map(translate, _patterns(spec, ()))))
    return [name for name in names if not known.match(name)]


def _patterns(spec: Spec, agents: Sequence[Agent]) -> list[str]:
    modules = trained = spec.modules or ["default_policy"]
    if not spec.knows_its_modules:
        modules = trained = ["*"]
    elif spec.modules or spec.trains_nothing:
        trained = spec.trained
    of_learner = f"{_OF_ANY_LEARNER} {spec.adapter.logs}".split()
    found = f"{_ALWAYS} {spec.adapter.own_metrics}".split()
    for module in trained:
        found += [f"learners/{module}/{name}" for name in of_learner]
    found += [f"learners/{module}/{name}" for module in modules for name in _EVEN_IF_FROZEN]

    of_runners = list(_of_env_runners())
    returns = "episode_returns_mean" if spec.is_multi_agent else "episode_return_mean"
    for kind, members in (("agent", [a.name for a in agents] or ["*"]), ("module", modules)):
        names = [
            f"{kind}_{returns}",
            f"num_{kind}_steps_sampled",
            f"num_{kind}_steps_sampled_lifetime",
        ]
        if kind == "agent" and spec.is_multi_agent:
            names.append("agent_steps")
        of_runners += [f"{name}/{member}" for name in names for member in members]
    evaluates = spec.get("evaluation.evaluation_interval")
    if spec.is_external:
        found += ["env_runners/num_*", "evaluation_return_mean", "external/*"]
    elif not spec.is_offline:
        found += [f"env_runners/{name}" for name in of_runners]
    if spec.has_pipeline:
        found.append("pipeline/*")
    if evaluates:
        found += [f"evaluation/env_runners/{name}" for name in of_runners]
        found += ["evaluation_return_mean", "evaluation/num_*", "evaluation/actor_manager_*"]
    if evaluates or not spec.is_offline:
        found += ["return_mean", "length_mean", "info_mean/*", "reward_term_mean/*"]
        found.append("reward_term_share/*")
        found += [f"module_return_mean/{module}" for module in modules if spec.is_multi_agent]
    if fixed_opponents(spec.among(agents)):
        found.append(WIN_RATE)
    if spec.self_play:
        found += [SNAPSHOTS, "self_play/win_rate", "self_play/win_rate_against/*"]
    for path, pattern in (
        ("evaluation.offline_evaluation_interval", "evaluation/*offline*"),
        ("training.replay_buffer_config.type", "replay_buffer/*"),
        ("learners.num_aggregator_actors_per_learner", "aggregator_actors/*"),
    ):
        if spec.effective(path):
            found.append(pattern)
    return found


@cache
def _of_env_runners() -> tuple[str, ...]:
    from ray.rllib.utils import metrics

    named = [value for name, value in vars(metrics).items() if name.startswith("EPISODE_")]
    counts = ["num_episodes", "num_episodes_lifetime", "num_env_steps_sampled", "weights_seq_no"]
    counts += ["memory_mb"]
    timers = [
        "*_timer",
        "sample",
        "time_between_sampling",
        "*_connector/*",
        "timers/*",
        "mean_num_*",
    ]
    return (*named, *counts, *timers, "num_env_steps_sampled_lifetime*", "*_sum_episodes_length_*")
