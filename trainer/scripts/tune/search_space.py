"""What a Tune experiment searches, and how the overrides are laid over its trials."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.tune.experiment import Trial
from ray.tune.search.variant_generator import parse_spec_vars

from trainer.scripts import tracking
from trainer.spec.differences import leaves
from trainer.spec.fields.catalog import as_data, value_in
from trainer.spec.paths import values_of
from trainer.user_code import CodeError

Keys = tuple[Any, ...]
"""The way to a value in a trial's config."""

_RENAMED = {"lambda": "lambda_", "input": "input_", "num_workers": "num_env_runners"}
"""The keys of a config as a dict that differ from the arguments of its section methods."""
_COMMON_VALUES = (None, *range(17))
_BATCH_SIZES = {"train_batch_size", "train_batch_size_per_learner"}


def searched_in(space: Any) -> list[Keys]:
    """Returns where a dict or an AlgorithmConfig has a grid or a distribution."""
    as_dict = space.to_dict() if hasattr(space, "to_dict") else space or {}
    _, distributions, grids = parse_spec_vars(as_dict)
    return [keys for keys, _ in (*grids, *distributions)]


def keys_in(nested: Mapping[Any, Any]) -> Iterator[Keys]:
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from ((key, *inner) for inner in keys_in(value))
        else:
            yield (key,)


def values_of_trial(trial: Trial, searched: list[Keys]) -> dict[str, Any]:
    """Returns what Tune chose for the trial, by names such as `lr` and `env_config.size`."""
    values = {}
    # A searcher that was given its own space tells it only through its trials.
    for keys in searched or [tuple(name.split("/")) for name in trial.evaluated_params]:
        value = trial.config
        try:
            for key in keys:
                value = value[key]
        except (LookupError, TypeError):  # It lies in a branch that this trial did not draw.
            continue
        first, *rest = map(str, keys)
        values[".".join([_RENAMED.get(first, first.lstrip("_")), *rest])] = as_data(value)
    return values


def refuse_collisions(searched: Mapping[str, Any], overrides: Mapping[str, Any]) -> None:
    """Raises CodeError if an override would take the place of a value that Tune chooses."""
    for path, _ in leaves(values_of({"config": overrides})):
        name = path.partition(".")[2]
        for other in searched:
            is_within = f"{name}.".startswith(f"{other}.") or other.startswith(f"{name}.")
            if is_within or {name, other} == _BATCH_SIZES:
                raise _collision(path, other)


def refuse_collisions_in(
    config: AlgorithmConfig, searched: Mapping[str, Any], overrides: Mapping[str, Any]
) -> None:
    """Does the same by value, for a function that calls its settings by other names.

    A flag or a small count may well be equal by chance, so those are let pass.
    """
    for path in values_of({"config": overrides}):
        with suppress(KeyError):  # The model config has no such key yet.
            held = value_in(config, path)
            for name, value in searched.items():
                if value == held and held not in _COMMON_VALUES:
                    raise _collision(path, name)


def _collision(path: str, name: str) -> CodeError:
    return CodeError(
        f"rlweb refuses an override. {path}: The script has Tune search {name}, so its trials "
        "would not train with the values that Tune chose."
    )


def algorithm_class_of(trial: Trial) -> type[Algorithm] | None:
    trainable = trial.get_trainable_cls()
    return trainable if trainable and issubclass(trainable, Algorithm) else None


def lay_overrides_over(trial: Trial) -> None:
    """Changes an Algorithm's trial, so that its resources and Tune's own logs follow."""
    if algorithm_class := algorithm_class_of(trial):
        config = tracking.as_object(algorithm_class, trial.config)
        before, after = config.to_dict(), tracking.overridden(algorithm_class, config).to_dict()
        changes = {
            key: value for key, value in after.items() if as_data(value) != as_data(before.get(key))
        }
        trial.set_config(trial.config | changes)
