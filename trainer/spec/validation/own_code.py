"""Holds the code that a spec names against the settings that it needs or replaces."""

from trainer.spec.blocks import code, self_play
from trainer.spec.fields import renames
from trainer.spec.fields.catalog import GROUPS, refused_in, settings_of
from trainer.spec.model import Spec
from trainer.spec.problems import Problems

_POLICIES = "multi_agent.policies"
_INTERVAL = "evaluation.evaluation_interval"


def check_own_code(spec: Spec, problems: Problems) -> None:
    _check_algorithm(spec, problems)
    if spec.maps_by_function:
        _check_mapping(spec, problems)
    if spec.code.shared_modules:
        _check_shared_modules(spec, problems)
    is_never_called = not (spec.get(_INTERVAL) or _INTERVAL in problems.errors or spec.is_external)
    if spec.code.one("evaluation") and is_never_called:
        message = "With no evaluation_interval, it would never be called."
        problems.error(code.EVALUATION_FUNCTION, message, {_INTERVAL: 1})
    if (runner := spec.code.one("env_runner")) and runner.args:
        message = "RLlib gives an env runner only the config. Put its values in env_config."
        problems.error(code.ENV_RUNNER, message, {code.ENV_RUNNER: runner.name})


def _check_algorithm(spec: Spec, problems: Problems) -> None:
    named = spec.code.one("algorithm")
    if named is None:
        if spec.is_custom and code.ALGORITHM not in problems.errors:
            message = f"Custom stands for an Algorithm of your own. Name it in {code.ALGORITHM}."
            problems.error("algorithm", message)
        return
    if spec.is_custom and spec.is_external:
        message = "Clients can be served only by one of RLlib's algorithms, or a subclass of one."
        problems.error("algorithm", message)
    # As arguments, RLlib's own settings would pass neither the allow-list nor the planner.
    paths = (*settings_of(spec.algorithm), *refused_in(spec.algorithm), *GROUPS)
    known = {path.partition(".")[2]: path for path in paths}
    for name in named.args:
        if path := known.get(name) or renames.RENAMES.get(name):
            message = f"{name} is one of RLlib's own settings, so it belongs in config, as {path}."
            problems.error(code.ALGORITHM, message)


def _check_mapping(spec: Spec, problems: Problems) -> None:
    if spec.rules:
        message = "Both this function and the mapping rules assign the agents. Keep one of them."
        problems.error(code.MAPPING, message, {"mapping": None})
    if spec.get(self_play.MAIN) or spec.get(self_play.AGAINST):
        message = "Self-play draws its opponents through mapping rules, which a function replaces."
        problems.error(code.MAPPING, message)
    if not (spec.rules or spec.named_modules or _POLICIES in problems.errors):
        problems.error(_POLICIES, f"List the modules that the function in {code.MAPPING} returns.")


def _check_shared_modules(spec: Spec, problems: Problems) -> None:
    path, shared = code.SHARED_MODULES, spec.code.shared_modules
    if not (spec.code.one("multi_module") or code.MULTI_MODULE in problems.errors):
        problems.error(
            path, f"Nothing would run them. Name a MultiRLModule in {code.MULTI_MODULE}."
        )
    for name, network in shared.items():
        if network.module is None:
            problems.error(path, f"Name the RLModule of {name}.")
        if name in spec.modules:
            problems.error(path, f"{name} is also the name of a module that plays agents.")
    if spec.self_play:
        problems.error(path, "They go on learning, so self-play's snapshots would not stay frozen.")
    for name in spec.named_modules:
        if spec.module(name).kind == "frozen":
            message = f"It still changes with {', '.join(shared)}, if it reads from there."
            problems.warn(f"modules.{name}", message)
