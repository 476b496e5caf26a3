"""Turns a spec into the rows of settings by which runs are searched and sorted.

It touches no database: `services.setting_values` stores the rows. Released migrations import it.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from trainer.algorithms import ALGORITHMS
from trainer.spec import observations, yaml_io
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.differences import defaults_of, leaves
from trainer.spec.fields.catalog import settings_of
from trainer.spec.model import Spec
from trainer.spec.paths import values_of

PARAMS = "params"
_OWN_COLUMNS = ("name", "algorithm", "environment.env")
_RUNNERS = "env_runners.num_env_runners"
_CLIP_REWARDS = "environment.clip_rewards"


def text_of(value: Any) -> str:
    """Returns the value as text, which is the same for equal values such as 1 and 1.0."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return (str(value) if isinstance(value, str | float) else yaml_io.write_inline(value))[:200]


def number_of(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and abs(value) < 1e308 else None


@cache
def defaults(algorithm: str) -> dict[str, Any]:
    """Returns the algorithm's defaults by path. They apply where a launched run has no row."""
    return defaults_of(Spec({"algorithm": algorithm})) if algorithm in ALGORITHMS else {}


def rows_for(spec: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns the rows of a spec as it is written. Only a released migration calls this."""
    return rows_of(values_of(spec))


def rows_of(nested: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the fields of a SettingValue for each leaf that is not a column of the run."""
    values = {path[:200]: value for path, value in leaves(nested)}
    return [
        {"path": path, "number": number_of(value), "text": text_of(value)}
        for path, value in values.items()
        if path not in _OWN_COLUMNS
    ]


def launched_values(data: Mapping[str, Any], built: BuiltConfig | None = None) -> dict[str, Any]:
    """Returns the spec's values that RLlib reads, and the values that follow from them."""
    spec = Spec(data, built=built)
    ignored = {path for path, setting in settings_of(spec.algorithm).items() if setting.ignored}
    given = {
        path: value
        for path, value in spec.values.items()
        if path not in ignored or spec.applies(path)
    }
    derived = {path: spec.effective(path) for path in (BATCH, PER_LEARNER, _RUNNERS)}
    derived[observations.FRAME_STACK] = observations.frames_of(spec)
    if spec.get(observations.ATARI) and spec.get(_CLIP_REWARDS) is None:
        derived[_CLIP_REWARDS] = True
    default_values = defaults(spec.algorithm)
    return (
        given
        | spec.built_code
        | {
            path: value
            for path, value in derived.items()
            if path in default_values and (path in given or value != default_values[path])
        }
    )


def with_both_batch_sizes(values: dict[str, Any]) -> dict[str, Any]:
    """Returns the values with both the total batch size and each learner's.

    Each size follows from the other, and in RLlib the size for each learner decides.
    """
    learners = values.get("learners.num_learners") or 1
    if number_of(learners) and number_of(values.get(PER_LEARNER)):
        return values | {BATCH: values[PER_LEARNER] * learners}
    if number_of(learners) and number_of(values.get(BATCH)):
        return values | {PER_LEARNER: values[BATCH] // learners}
    return values
