"""Reads the blocks of a spec, such as `stop` and `self_play`, into valid values by path."""

from collections.abc import Mapping
from typing import Any

from trainer.spec.blocks import fast_path, stopping
from trainer.spec.blocks.registry import RUN_BLOCKS
from trainer.spec.fields import renames
from trainer.spec.fields.catalog import by_path
from trainer.spec.fields.given_values import read_values
from trainer.spec.paths import values_under
from trainer.spec.problems import Problems


def read_blocks(data: Mapping[str, Any], problems: Problems) -> dict[str, Any]:
    values = read_stop(data.get("stop"), problems)
    for block in RUN_BLOCKS:
        if block.key != "stop":
            given = dict(values_under(block.key, data.get(block.key), problems))
            values |= read_values(given, block.settings, block.key, problems)
    if (switch := data.get(fast_path.FAST_PATH)) is not None:
        given = {fast_path.FAST_PATH: switch}
        values |= read_values(given, by_path(fast_path.SETTING), "A spec", problems)
    # An empty name names nothing, and must not make the run need a package.
    naming = ("code.", "source.")
    return {path: value for path, value in values.items() if value or not path.startswith(naming)}


def read_stop(data: object, problems: Problems) -> dict[str, Any]:
    """Returns the valid stop conditions, by path."""
    given = dict(values_under("stop", data, problems))
    for path in list(given):
        if now := renames.STOP_KEYS.get(path.removeprefix("stop.").rpartition("/")[2]):
            fix = {path: None, f"stop.{now}": given.pop(path)}
            problems.error(path, f"In a spec this condition is called {now}.", fix)
    read = read_values(given, stopping.SETTINGS, "stop", problems)
    values = {path: value for path, value in read.items() if value is not None}
    of_metric = {path for path in values if path.startswith("stop.metric.")}
    if of_metric and not (stopping.METRIC in of_metric and len(of_metric) == 2):
        if not problems.any_under("stop.metric"):
            problems.error(
                stopping.METRIC, "Give the metric's name, and one of at_least and at_most."
            )
        return {path: value for path, value in values.items() if path not in of_metric}
    return values
