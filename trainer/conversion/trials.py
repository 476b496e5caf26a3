"""Reads the trial folders that Tune leaves, on a disk or in a zip. No pickle is opened."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from trainer.conversion import dumps
from trainer.conversion.results import BadTrial, NoResults, Row, csv_rows, is_needed, json_rows
from trainer.report.events import MAX_METRICS, Iteration
from trainer.report.foreign import Entry
from trainer.report.metric_names import iteration_from
from trainer.spec import yaml_io

RESULTS = {"result.json": json_rows, "progress.csv": csv_rows}
"""The files that hold results, the better one first."""
PARAMS = "params.json"

_MAX_NOTES = 5
_LIKE_A_NUMBER = re.compile(r"#|[^\[{]{0,10}\d\S{0,30}\D{0,10}$")
"""Matches a spreadsheet's error, or a number with a unit or a word beside it."""
_NO_RETURN = (
    "No result has a mean return under a name that RLlib has used, so return_mean is empty."
)


def files_in(folder: Entry) -> dict[str, Entry]:
    """Returns the folder's files by their names in lower case."""
    names = sorted(entry.name for entry in folder.iterdir() if entry.is_file())
    return {name.lower(): folder / name for name in names}


@dataclass
class Trial:
    """One trial's folder. The fields after `notes` are known once its results have been read."""

    folder: Entry
    notes: list[str] = field(default_factory=list)
    is_done: bool = False
    """Whether the last result says so."""
    trial_id: str = ""
    """Tune's, or empty if the results have none."""
    _config: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def _files(self) -> dict[str, Entry]:
        return files_in(self.folder)

    @property
    def has_params(self) -> bool:
        return PARAMS in self._files

    @property
    def has_failed(self) -> bool:
        """Whether it has an error.txt and did not finish. Ask once its results are read.

        Tune keeps error.txt even if it then recovers the trial.
        """
        return "error.txt" in self._files and not self.is_done

    @property
    def checkpoints(self) -> list[str]:
        names = (entry.name for entry in self.folder.iterdir())
        checkpoints = (name for name in names if re.fullmatch(r"checkpoint[-_]\d+", name))
        return sorted(checkpoints, key=lambda name: (len(name), name))

    def iterations(self) -> Iterator[Iteration]:
        """Yields the iterations as they were written. Raises BadTrial or OSError.

        The numbers of a restored trial's iterations may therefore go back.
        """
        latest = None
        names: set[str] = set()
        has_return = is_done = False
        unread: dict[str, str] = {}
        for file, row in self._rows():
            for name, text in row.texts.items():
                where = f"Line {row.line} of {file} has {text[:30]} under {name}"
                if is_needed(name):
                    raise BadTrial(f"{where}: no plain number.")
                if name in names or _LIKE_A_NUMBER.match(text):
                    unread.setdefault(name, where)
            logged = dict(row.numbers)
            is_done = bool(logged.pop("done", False))
            if latest is None:
                self.trial_id = "" if row.trial_id == "default" else row.trial_id[:200]
            self._config = row.config or self._config
            try:
                latest = iteration_from(logged, latest)
            except ValueError as error:
                raise BadTrial(f"Line {row.line} of {file}: {error}") from None
            has_return = has_return or "return_mean" in latest.metrics
            names.update(logged)
            if len(names) > MAX_METRICS:
                raise BadTrial(f"{file} has more than {MAX_METRICS:,} metrics.")
            yield latest
        self.is_done = is_done
        for where in list(unread.values())[:_MAX_NOTES]:
            self.notes.append(f"{where}: no plain number. Such values are left out.")
        if not has_return:
            self.notes.append(_NO_RETURN)

    def _rows(self) -> Iterator[tuple[str, Row]]:
        """Yields the rows of the first file that has any, with its name. Raises BadTrial."""
        damage, has_rows = "", False
        for name in (name for name in RESULTS if name in self._files):
            try:
                for row in RESULTS[name](self._files[name], self.notes):
                    has_rows = True
                    yield name, row
            except NoResults as error:
                damage = damage or str(error)
            if has_rows:
                return
        raise BadTrial(damage or "It has no results: the trial never finished an iteration.")

    def dump(self) -> dumps.Dump:
        """Returns its settings, once its results are read.

        A params.json may have only what the user set, and the config in a result has the rest.
        """
        in_full = json.dumps(self._config).encode() if self._config else b""
        if not self.has_params:
            return dumps.read(in_full, self.folder.name, self.notes)
        with self._files[PARAMS].open("rb") as file:
            given = dumps.read(file.read(yaml_io.MAX_BYTES + 1), self.folder.name, self.notes)
        rest = dumps.read(in_full, given.spec.get("algorithm", ""), [])
        return replace(given, settings=rest.settings | given.settings)
