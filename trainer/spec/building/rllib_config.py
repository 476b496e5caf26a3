"""From a checked spec to RLlib's AlgorithmConfig."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any

from trainer import keys
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.building.datasets import INPUT, UPDATES, DataSets, named_in
from trainer.spec.fields.catalog import EVALUATION, MODEL, PER_MODULE, REPLAY_BUFFER, settings_of
from trainer.spec.fitting import modules_and_mapping
from trainer.spec.model import Spec
from trainer.spec.paths import spec_from

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig

_HELD_IN_TENSORS = ("kl_coeff", "initial_alpha", "entropy_coeff")
"""RLlib makes a tensor of whatever type it is given, and a whole one cannot then be scaled."""


def section_calls(spec: Spec, seed: int | None, datasets: DataSets) -> dict[str, dict[str, Any]]:
    """Returns the arguments for each of AlgorithmConfig's section methods, as plain data."""
    settings = settings_of(spec.algorithm)
    values = {
        path: copy.deepcopy(value)
        for path, value in {**spec.adapter.defaults, **spec.values}.items()
        if spec.applies(path) and path != "multi_agent.policies"
    }
    if BATCH in values and settings[BATCH].derived:
        # Its default for each learner would overrule the size that was asked for.
        values.setdefault(PER_LEARNER, None)
    normalizes = values.get("environment.normalize_actions", True)
    if not (normalizes and (values.get(EVALUATION) or {}).get("normalize_actions", True)):
        values["environment.clip_actions"] = True
    if spec.get("observations.atari") and values.get("environment.clip_rewards") is None:
        values["environment.clip_rewards"] = True
    if spec.is_external:
        values |= {"env_runners.num_env_runners": 0, "environment.env_config": spec.env_config}
    if seed is not None:
        values["debugging.seed"] = seed
    for holder in (values, *values.get(PER_MODULE, {}).values()):
        for key, value in holder.items():
            if key.removeprefix("training.") in _HELD_IN_TENSORS and isinstance(value, int):
                holder[key] = float(value)
    if values.get(f"{MODEL}.use_lstm") or spec.code.has_own_network:
        # RLlib's connectors do not fall back on the default that its networks have.
        values[f"{MODEL}.max_seq_len"] = spec.effective(f"{MODEL}.max_seq_len")
    if isinstance(values.get("training.n_step"), list):
        values["training.n_step"] = tuple(values["training.n_step"])
    if buffer := values.get(f"{REPLAY_BUFFER}.type"):
        # With another type, RLlib would drop what the editor shows as the defaults.
        for key in ("capacity", *(("alpha", "beta") if "Prioritized" in buffer else ())):
            values[f"{REPLAY_BUFFER}.{key}"] = spec.effective(f"{REPLAY_BUFFER}.{key}")
    if spec.is_offline and spec.get(UPDATES):
        count_steps_as_rllib_does(values, spec.get(UPDATES))
    values |= spec.adapter.required
    for path, name in named_in(spec).items():
        # RLlib takes the name "sampler" to mean no data set at all.
        location = datasets[name].path if name in datasets else f"data set {name}"
        episodes = name in datasets and datasets[name].holds_episodes
        reading: dict[str, Any] = {"input_": location, "input_read_episodes": episodes}
        if name in datasets and (packed := datasets[name].packed):
            reading["input_compress_columns"] = packed
        if path == INPUT:
            values |= {f"offline_data.{key}": value for key, value in reading.items()}
        else:
            values[path] |= reading
    return keys.decode(spec_from(values)["config"])


def count_steps_as_rllib_does(values: dict[str, Any], updates: int) -> None:
    """Scales what an offline spec gives in steps trained on.

    RLlib's clock counts one batch for all of a learner's updates in an iteration.
    """
    for holder in (values, *values.get(PER_MODULE, {}).values()):
        for key, value in holder.items():
            name = key.removeprefix("training.")
            if name.rpartition("_")[2] == "lr" and isinstance(value, list):
                holder[key] = [[math.ceil(step / updates), rate] for step, rate in value]
            elif name == "target_network_update_freq" and value:
                holder[key] = math.ceil(value / updates)


def algorithm_config(
    spec: Spec,
    seed: int = 0,
    datasets: DataSets | None = None,
    start: AlgorithmConfig | None = None,
) -> AlgorithmConfig:
    """Builds the config through its section methods, which refuse what they do not know.

    A job gives the default config of the user's own Algorithm as `start`.
    """
    config = start or spec.adapter.new_config()
    for section, arguments in section_calls(spec, seed, datasets or {}).items():
        getattr(config, section)(**arguments)
    if spec.is_multi_agent:
        config.multi_agent(**modules_and_mapping(spec, seed))
    return config
