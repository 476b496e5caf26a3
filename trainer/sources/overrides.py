"""Lays a spec's `config` over a config that the user's code built."""

from collections.abc import Iterable, Mapping
from typing import Any

from ray.rllib.algorithms import Algorithm, AlgorithmConfig

from trainer import keys, ray_internals
from trainer.algorithms import adapter_of_class
from trainer.sources.describing import as_dict
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.blocks.modules import TRAINED
from trainer.spec.fields.catalog import GROUPS, MODEL, PER_MODULE, settings_of, value_in
from trainer.spec.paths import spec_from, values_of
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation.sections import read_config


def with_overrides(
    config: AlgorithmConfig, algorithm_class: type, sections: Mapping[str, Any]
) -> AlgorithmConfig:
    """Returns a changed copy. Raises SpecError for an override that would not take effect."""
    problems = Problems()
    algorithm = adapter_of_class(algorithm_class).name
    free_model = _reads_any_key(config, algorithm, sections)
    values = read_config(dict(sections), algorithm, problems, free_model=free_model)
    for path in values:
        if reason := _why_unread(config, path, values):
            problems.error(path, f"This would not take effect: {reason}.")
    if refusals := problems.errors | problems.warnings:
        raise SpecError(refusals)
    config = config.copy(copy_frozen=False)
    if BATCH in values:
        values.setdefault(PER_LEARNER, None)  # The size for each learner would overrule it.
    set_values(config, keys.decode(values))
    for path, value in values.items():
        if not isinstance(value, dict | None) and (held := value_in(config, path)) != value:
            problems.error(path, f"This would not take effect: the config still has {held!r}.")
    if problems.errors:
        raise SpecError(problems.errors)
    return config


def _why_unread(config: AlgorithmConfig, path: str, values: Mapping[str, Any]) -> str:
    """Returns why an Algorithm with this config would not read the setting, if it would not."""
    section, _, name = path.partition(".")
    if section in ("rl_module", "learners") and not config.enable_rl_module_and_learner:
        return "RLlib's old API stack does not read it"
    own = (config.algorithm_config_overrides_per_module or {}) | (values.get(PER_MODULE) or {})
    trained = values.get(TRAINED) or config.policies_to_train
    modules = config.policies if trained is None or callable(trained) else trained
    if modules and all(name in own.get(module, ()) for module in modules):
        return f"each module that is trained has its own value, in {PER_MODULE}"
    return ""


def keep_after_restore(algorithm: Algorithm, sections: Mapping[str, Any]) -> None:
    """Puts back the overridden settings that a checkpoint holds, and has just brought back."""
    paths = values_of({"config": sections}).keys()
    if not algorithm.config.enable_rl_module_and_learner:
        _refuse_what_policies_lost(algorithm, paths)
        return
    if any(path.endswith((".lr", "_lr")) or path == PER_MODULE for path in paths):
        steps = algorithm.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"), default=0)
        algorithm.learner_group.foreach_learner(
            lambda learner: ray_internals.apply_lr_schedules(learner, steps)
        )
    if TRAINED in paths:
        trained = sections["multi_agent"]["policies_to_train"]
        algorithm.learner_group.foreach_learner(
            lambda learner: setattr(learner.config, "policies_to_train", trained)
        )


def _refuse_what_policies_lost(algorithm: Algorithm, paths: Iterable[str]) -> None:
    """On the old API stack, a restored policy takes its whole config from the checkpoint."""
    problems = Problems()
    for path in paths:
        section, _, name = path.partition(".")
        for policy in algorithm.env_runner.policy_map.values():
            if section == "training" and policy.config.get(name) != algorithm.config.get(name):
                held = policy.config.get(name)
                problems.error(path, f"The checkpoint that the script restores sets {held!r}.")
    if problems.errors:
        raise SpecError(problems.errors)


def set_values(config: AlgorithmConfig, values: Mapping[str, Any]) -> None:
    """Sets the values, which are by path, through the config's section methods."""
    for section, arguments in spec_from(values).get("config", {}).items():
        for name, value in arguments.items():
            if f"{section}.{name}" == MODEL:
                arguments[name] = as_dict(ray_internals.given_model_config(config)) | value
                for spec in ray_internals.module_specs(config):  # Its own values would overrule.
                    spec.model_config = spec.model_config and as_dict(spec.model_config) | value
            elif f"{section}.{name}" in GROUPS:  # RLlib would drop the keys that are not given.
                arguments[name] = {**(getattr(config, name) or {}), **value}
        getattr(config, section)(**arguments)


def _reads_any_key(config: AlgorithmConfig, algorithm: str, sections: Mapping[str, Any]) -> bool:
    """Returns whether the keys of `model_config` that RLlib does not know may be the user's own."""
    specs = ray_internals.module_specs(config)
    if any(spec.module_class or spec.catalog_class for spec in specs):
        return True
    paths = values_of({"config": sections}).keys() - settings_of(algorithm).keys()
    unknown = {path.removeprefix(f"{MODEL}.") for path in paths if path.startswith(f"{MODEL}.")}
    return bool(unknown) and unknown <= as_dict(ray_internals.given_model_config(config)).keys()
