"""Checks a spec from a file, a request or the editor, and reports every problem at its field."""

import re
from dataclasses import dataclass, field
from typing import Any

from trainer.envs.probe import Agent
from trainer.spec.agents import ENV, agents_of, check_modules
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.building import algorithm_config
from trainer.spec.bundles import Bundle, bundles_of
from trainer.spec.catalog import settings_of
from trainer.spec.kinds import Choice, Kind, Text
from trainer.spec.mapping import read_rules
from trainer.spec.model import Spec, nest
from trainer.spec.problems import Problems, SpecError, suggest
from trainer.spec.sections import read_config
from trainer.spec.stopping import read_stop

KEYS = ("name", "algorithm", "config", "mapping", "stop")
NAME = Text(120)


@dataclass
class Checked:
    """As much as could be worked out. With errors, `spec` holds only the valid values."""

    problems: Problems = field(default_factory=Problems)
    spec: Spec | None = None
    agents: tuple[Agent, ...] = ()
    bundles: tuple[Bundle, ...] = ()
    strategy: str = "PACK"

    def valid_spec(self) -> Spec:
        if self.problems.errors or self.spec is None:
            raise SpecError(self.problems.errors)
        return self.spec


def check(data: Any) -> Checked:
    checked = Checked()
    problems = checked.problems
    spec = checked.spec = _read(data, problems)
    if spec is None:
        return checked
    checked.agents = agents_of(spec, problems)
    # With a value left out as invalid, what follows would complain of the default in its place.
    if not any(path.startswith(("mapping", "multi_agent", ENV)) for path in problems.errors):
        check_modules(spec, checked.agents, problems)
    if all(path.startswith(("name", "stop", ENV)) for path in problems.errors):
        _ask_rllib(spec, checked)
    _warn_of_waste(spec, problems)
    return checked


def _read(data: Any, problems: Problems) -> Spec | None:
    if not isinstance(data, dict):
        problems.error("spec", f"Expected a spec, with the keys {', '.join(KEYS)}.")
        return None
    given = {key: value for key, value in data.items() if value not in (None, "")}
    for key in (key for key in data if key not in KEYS):
        problems.error(key, f"A spec's keys are {', '.join(KEYS)}.{suggest(key, KEYS)}")

    def clean(key: str, kind: Kind) -> str:
        try:
            return kind.clean(given[key]) if key in given else ""
        except ValueError as error:
            problems.error(key, str(error))
            return ""

    name = clean("name", NAME)
    algorithm = clean("algorithm", Choice(tuple(ALGORITHMS)))
    rules = read_rules(given.get("mapping", []), problems)
    stop = read_stop(given.get("stop", {}), problems)
    if "algorithm" not in given:
        problems.error("algorithm", f"Name the algorithm: {Choice(tuple(ALGORITHMS)).wanted}.")
    if not algorithm:
        return None
    values = read_config(given.get("config", {}), algorithm, problems)
    if not values.get(ENV):
        if ENV not in problems.errors:
            problems.error(ENV, "Name the environment, such as CartPole-v1.")
        return None
    name = name or f"{algorithm} on {values[ENV].rpartition('/')[2]}"[: NAME.longest]
    return Spec(name, algorithm, nest(values), rules, stop)


def _ask_rllib(spec: Spec, checked: Checked) -> None:
    try:
        config = algorithm_config(spec)
        if _check_combinations(spec, config, checked.problems):
            checked.bundles = bundles_of(config, checked.problems)
            checked.strategy = config.placement_strategy
    except Exception as error:  # RLlib refuses with errors of many types.
        message = " ".join(str(error).partition("To suppress all validation")[0].split())
        checked.problems.error(_field_named_in(message, spec), f"RLlib refuses this: {message}")


def _check_combinations(spec: Spec, config: Any, problems: Problems) -> bool:
    """Faults for which RLlib's own error misleads, or comes only in the job."""
    before = len(problems.errors)
    fragment = config.rollout_fragment_length
    n_step = getattr(config, "n_step", 1)
    longest = max(n_step) if isinstance(n_step, list) else n_step
    if fragment != "auto" and fragment < longest:
        problems.error(
            "env_runners.rollout_fragment_length", f"It must be at least n_step, {longest}."
        )
    if spec.algorithm in ("IMPALA", "APPO") and fragment == "auto" and config.minibatch_size:
        problems.error(
            "env_runners.rollout_fragment_length", "With a minibatch_size, give a number."
        )
    if not config.num_env_runners and not config.create_local_env_runner:
        problems.error("env_runners.create_local_env_runner", "This leaves no env runner at all.")
    if not config.num_learners and not config.num_cpus_for_main_process:
        no_cpu = config.num_cpus_per_learner == 0 and not config.num_gpus_per_learner
        if no_cpu:
            problems.error("resources.num_cpus_for_main_process", "The main process needs a CPU.")
    return len(problems.errors) == before


def _field_named_in(message: str, spec: Spec) -> str:
    """RLlib names no field. Take the first setting that it mentions, a changed one if any is."""
    paths = {setting.name: path for path, setting in settings_of(spec.algorithm).items()}
    named = [paths[word] for word in re.findall(r"\w+", message) if word in paths]
    changed = [path for path in named if spec.get(path) is not None and path != ENV]
    return next(iter(changed + named), "config")


def _warn_of_waste(spec: Spec, problems: Problems) -> None:
    runners = "evaluation.evaluation_num_env_runners"
    if spec.get(runners) and not spec.get("evaluation.evaluation_interval"):
        problems.warn(runners, "With no evaluation_interval, these runners would sit idle.")
    custom = "learners.custom_resources_per_learner"
    if spec.get(custom) and not spec.get("learners.num_learners", _default(spec, "num_learners")):
        problems.warn(custom, "Has no effect with num_learners 0: the main process learns.")
    if spec.get("training.train_batch_size") and spec.get("training.train_batch_size_per_learner"):
        problems.warn(
            "training.train_batch_size", "Has no effect beside train_batch_size_per_learner."
        )


def _default(spec: Spec, name: str) -> Any:
    return settings_of(spec.algorithm)[f"learners.{name}"].default
