"""Tune's options for checkpoints and retries, as a spec's `checkpoints`."""

from collections.abc import Mapping
from typing import Any

from trainer.conversion.draft import Draft, Level
from trainer.conversion.stops import metric_for

_EVERY, _KEPT = "checkpoints.every_iterations", "checkpoints.keep_best"
_PATHS = {
    **dict.fromkeys(("checkpoint_freq", "checkpoint_frequency"), _EVERY),
    **dict.fromkeys(("keep_checkpoints_num", "num_to_keep"), _KEPT),
    "max_failures": "checkpoints.retries",
}
_SCORES = ("checkpoint_score_attr", "checkpoint_score_attribute")
KEYS = (*_PATHS, *_SCORES, "checkpoint_score_order", "checkpoint_at_end")
GROUPS = ("checkpoint_config", "failure_config")
"""Dicts in which later releases of Tune hold the same keys."""

_MAX_RETRIES = 1000


def translate(draft: Draft, key: str, value: object, config: Mapping[str, Any]) -> None:
    name = key.rpartition(".")[2]
    if name == "checkpoint_at_end":
        draft.note(key, "A run always saves a checkpoint at its end.", Level.MINOR)
    elif name == "checkpoint_score_order":
        better = {"max": "higher", "min": "lower"}.get(str(value), value)
        draft.carry(key, "checkpoints.better", better)
    elif name in _SCORES:
        draft.carry(key, "checkpoints.best_metric", metric_for(str(value).removeprefix("min-")))
        if str(value).startswith("min-"):
            draft.carry(key, "checkpoints.better", "lower")
    elif name == "max_failures":
        draft.carry(key, _PATHS[name], _MAX_RETRIES if value == -1 else value)
    elif value == 0 and "freq" in name:
        draft.note(key, "A run saves a checkpoint every few minutes all the same.", Level.MINOR)
    else:
        draft.carry(key, _PATHS[name], value)


def note_what_is_kept(draft: Draft) -> None:
    """Notes that a run keeps other checkpoints than Tune did.

    Tune kept every checkpoint, or the latest ones if it had a limit and no score.
    """
    every, kept = draft.carried.get(_EVERY), draft.carried.get(_KEPT)
    if every and not kept:
        message = "Tune kept every checkpoint. A run keeps the latest and checkpoints.keep_best."
        draft.note(every.key, message)
    elif kept and not draft.value_of("checkpoints.best_metric"):
        draft.note(kept.key, "Tune kept the latest ones. A run keeps the best, and the latest one.")
