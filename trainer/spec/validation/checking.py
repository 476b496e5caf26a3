"""Checks a spec from a file, a request or the editor, and reports every problem at its field."""

import re
from dataclasses import dataclass, field
from typing import Any

from trainer.algorithms import ALGORITHMS, CUSTOM, OFFERED, RETIRED, proper_name
from trainer.envs.agents import Agent
from trainer.ray_internals import messages
from trainer.spec import sweeping
from trainer.spec.blocks import code, external
from trainer.spec.blocks.modules import TRAINED, check_trained, read_modules
from trainer.spec.blocks.registry import KEYS, RUN_BLOCKS
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.building.bundles import RESOURCES, Demand, check_bundles, demand_of
from trainer.spec.building.datasets import INPUT, DataSets, check_data
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.fields.catalog import MODEL, settings_of
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.fields.value_types import Choice, Text
from trainer.spec.fitting import fit_to_agents
from trainer.spec.mapping import read_rules
from trainer.spec.model import Spec
from trainer.spec.paths import spec_from, values_under
from trainer.spec.problems import Problems, SpecError, suggest
from trainer.spec.validation import sources
from trainer.spec.validation.agents import check_algorithm
from trainer.spec.validation.blocks import read_blocks
from trainer.spec.validation.central_critic import check_central_critic
from trainer.spec.validation.combinations import (
    check_combinations,
    check_exploration,
    check_observations,
)
from trainer.spec.validation.environment import agents_of
from trainer.spec.validation.ignored_settings import warn_of_idle_settings
from trainer.spec.validation.metrics import check_stop
from trainer.spec.validation.module_overrides import check_overrides
from trainer.spec.validation.multi_agent_checks import check_modules
from trainer.spec.validation.network import check_networks, knows_networks
from trainer.spec.validation.own_code import check_own_code
from trainer.spec.validation.packages import (
    Package,
    Packages,
    Reading,
    check_package,
    environment_key,
    source_key,
    with_full_names,
)
from trainer.spec.validation.sections import read_config

NAME = Text(120)
ALGORITHM = Choice(tuple(OFFERED))

_MODULES = ("mapping", "modules", "multi_agent", "algorithm", code.MAPPING, ENV)
_OWN_NETWORKS = ("code.module", "code.catalog", code.SHARED_MODULES, code.ALGORITHM)
_BEFORE_THE_NETWORK = [block.key for block in RUN_BLOCKS if block.key != "stop"]


@dataclass
class Checked:
    """As much as could be worked out. With errors, `spec` holds only the valid values."""

    problems: Problems = field(default_factory=Problems)
    spec: Spec | None = None
    agents: tuple[Agent, ...] = ()
    demand: Demand = field(default_factory=Demand)
    package: Package | None = None

    def valid_spec(self) -> Spec:
        if self.problems.errors or self.spec is None:
            raise SpecError(self.problems.errors)
        return self.spec


def check(
    data: object, datasets: DataSets | None = None, packages: Packages | None = None
) -> Checked:
    """Checks a spec, and returns all that could be worked out about it.

    Nothing in a package is imported. What only its code can tell is left for the job.
    """
    if isinstance(data, dict) and data.get("source"):
        return _check_with_source(data, datasets, packages)
    checked = Checked()
    problems = checked.problems
    spec = checked.spec = _read(data, problems)
    if spec is None:
        return checked
    # An invalid value is left out, and a check that reads it would blame the default in its place.
    resources_are_known = not any(map(RESOURCES.search, problems.errors))
    training_is_known = not problems.any_under("training", "env_runners", "learners", "evaluation")

    package = checked.package = check_package(spec, packages, problems)
    if package:
        spec = with_full_names(spec, package)
    external.check_external(spec, problems)
    check_own_code(spec, problems)
    agents = agents_of(spec, package, problems) if spec.env else ()
    if packages and package and spec.recipe.runs_own_code:
        agents = packages.agents(environment_key(spec, package.digest))
    checked.agents = agents
    spec = checked.spec = spec.among(agents)
    check_against_agents(spec, agents, datasets, problems)
    check_stop(spec, agents, problems)
    warn_of_idle_settings(spec, agents, problems)
    check_overrides(spec, problems)
    try:
        config = algorithm_config(spec, datasets=datasets)
        found = Problems()
        check_combinations(spec, config, found)
        for path in found.errors:
            if path not in problems.errors and (training_is_known or path in spec.values):
                problems.error(path, " ".join(found.errors[path]), found.fixes.get(path))
        for path in found.warnings if training_is_known else ():
            problems.warn(path, " ".join(found.warnings[path]))
        knows_spaces = knows_networks(spec, agents)
        if knows_spaces and not problems.any_under(*_MODULES, *_BEFORE_THE_NETWORK, MODEL):
            check_networks(spec, config, fit_to_agents(config, spec, agents), problems)
        if resources_are_known:
            checked.demand = _demand(spec, problems)
        if not (problems.errors or spec.is_custom):
            config.validate()
            config.get_evaluation_config_object().validate()
    except Exception as error:  # RLlib refuses with errors of many types.
        if not problems.errors:
            message = " ".join(str(error).partition("To suppress all validation")[0].split())
            problems.error(_field_named_in(message, spec), f"RLlib refuses this: {message}")
    return checked


def _check_with_source(
    data: dict[str, Any], datasets: DataSets | None, packages: Packages | None
) -> Checked:
    checked = Checked()
    problems = checked.problems
    _check_keys(data, problems)
    values, checked.package = sources.read_source(data, packages, problems)
    reading = None
    if packages and checked.package and not problems.any_under("source"):
        reading = packages.reading(source_key(Spec(spec_from(values)), checked.package.digest))
    built = reading.built if reading else None
    algorithm = _algorithm_with_source(data.get("algorithm"), built, problems)
    values |= sources.read_overrides(data.get("config") or {}, algorithm, built, problems)
    if isinstance(named := values.get(INPUT), str) and named in (datasets or {}):
        message = f"Over a source this is a path for RLlib, so it cannot name the data set {named}."
        problems.error(INPUT, message, {INPUT: None})
    values["name"] = read_name(data.get("name"), sources.title_of(values), problems)
    if algorithm:
        values["algorithm"] = algorithm
    spec = checked.spec = Spec(spec_from(values), built=built)
    if reading is None:
        if not problems.any_under("source"):
            problems.warn("source", sources.UNREAD)
        return checked
    sources.check_against_built(spec, reading.built, problems)
    check_stop(spec, (), problems)
    if not any(map(RESOURCES.search, problems.errors)):
        checked.demand = _demand(spec, problems, reading)
    if not any(path.startswith("environment.env") for path in values):
        checked.agents = reading.agents
    return checked


def _algorithm_with_source(given: Any, built: BuiltConfig | None, problems: Problems) -> str | None:
    """Returns the algorithm that the source builds, or else the one that the spec says it does."""
    name = proper_name(given) if given else None
    if name and name not in ALGORITHMS:
        problems.error("algorithm", "Leave it out: the source decides it.", {"algorithm": None})
        name = None
    elif name and built and name != built.algorithm:
        message = f"The source builds {built.algorithm}, not {name}."
        problems.error("algorithm", message, {"algorithm": None})
    return built.algorithm if built else name


def check_against_agents(
    spec: Spec, agents: tuple[Agent, ...], datasets: DataSets | None, problems: Problems
) -> None:
    """Runs the checks that need the environment's agents.

    A job does this again, since it may be the first to build the environment.
    """
    check_algorithm(spec, agents, problems)
    if not problems.any_under(*_MODULES):
        check_modules(spec, agents, problems)
    if spec.is_offline:
        check_data(spec, agents, datasets, problems)
    check_observations(spec, agents, problems)
    check_central_critic(spec, agents, problems)
    check_exploration(spec, agents, problems)


def _read(data: object, problems: Problems) -> Spec | None:
    if not isinstance(data, dict):
        problems.error("spec", f"Expected a spec, with the keys {', '.join(KEYS)}.")
        return None
    _check_keys(data, problems)
    given = {key: value for key, value in data.items() if value not in (None, "")}
    algorithm = _read_algorithm(given.get("algorithm"), problems)
    rules = read_rules(given.get("mapping", []), problems)
    values: dict[str, Any] = {"algorithm": algorithm, "mapping": [rule.to_data() for rule in rules]}
    values |= read_blocks(given, problems)
    if algorithm is None:
        return None
    named = dict(values_under("code", given.get("code"), problems))
    has_own_network = any(path.startswith(_OWN_NETWORKS) for path in named)
    values |= read_config(given.get("config", {}), algorithm, problems, free_model=has_own_network)
    modules = given.get("modules", {})
    values["modules"] = read_modules(modules, algorithm, problems, free_model=has_own_network)
    check_trained(modules, values.get(TRAINED), problems)
    env = values[ENV] = values.get(ENV) or ""
    if not env and ENV not in problems.errors:
        problems.error(ENV, "Name the environment, such as CartPole-v1.")
    own = code.Code(spec_from(values).get("code", {})).one("algorithm")
    title = own.name.rpartition(".")[2] if own else algorithm
    usual_name = f"{title} on {re.sub(r'.*/|^code:.*[.]', '', str(env))}"
    values["name"] = read_name(given.get("name"), usual_name, problems)
    return Spec(spec_from(values))


def _check_keys(data: dict[str, Any], problems: Problems) -> None:
    for key in (key for key in data if key not in KEYS):
        if key in sweeping.KEYS:
            problems.error(key, "This makes a sweep, and only one run will do here.", {key: None})
        else:
            problems.error(key, f"A spec's keys are {', '.join(KEYS)}.{suggest(key, KEYS)}")


def read_name(given: Any, usual: str, problems: Problems) -> str:
    """Returns the given name, or the usual one if none is given or it is invalid."""
    usual = usual[: NAME.longest]
    try:
        return NAME.clean(usual if given in (None, "") else given)
    except ValueError as error:
        problems.error("name", str(error))
        return usual


def _read_algorithm(given: object, problems: Problems) -> str | None:
    if given is None:
        problems.error("algorithm", f"Name the algorithm: {ALGORITHM.wanted}.")
    elif str(given).strip().lower() == CUSTOM.lower():
        return CUSTOM
    elif heir := RETIRED.get(proper_name(given)):
        message = f"RLlib no longer has {given}. The nearest is {heir}."
        problems.error("algorithm", message, {"algorithm": heir})
        return heir
    else:
        try:
            return ALGORITHM.clean(given)
        except ValueError as error:
            problems.error("algorithm", str(error))
    return None


def _demand(spec: Spec, problems: Problems, reading: Reading | None = None) -> Demand:
    main = "resources.num_cpus_for_main_process"
    try:
        demand = sources.demand_over(spec, reading, problems) if reading else demand_of(spec)
    except ValueError as error:
        if not messages.has_only_empty_bundles(error):
            raise
        problems.error(main, "This leaves every bundle empty. Give it a CPU.", {main: 1})
        return Demand()
    check_bundles(spec, demand, problems)
    return demand if all(bundle.resources for bundle in demand.bundles) else Demand()


def _field_named_in(message: str, spec: Spec) -> str:
    """Returns the first setting that RLlib's message mentions, preferring one in the spec."""
    paths = {setting.name: path for path, setting in settings_of(spec.algorithm).items()}
    named = [paths[word] for word in re.findall(r"\w+", message) if word in paths]
    changed = [path for path in named if spec.get(path) is not None and path != ENV]
    return next(iter(changed + named), "config")
