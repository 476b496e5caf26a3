"""Finds Tune's trials and TensorBoard's logs, in a folder or a zip."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from rlweb.imports.event_logs.reading import EventLog, event_files_in
from rlweb.web.errors import InvalidInput
from rlweb.web.zips import open_zip
from trainer.conversion.trials import RESULTS, Trial, files_in
from trainer.report.foreign import Entry

MAX_ZIP_BYTES = 1024**3
MAX_UNPACKED_BYTES = 20 * 1024**3
TOO_LARGE = "It is larger than 1 GB. Leave out the checkpoints."
MAX_DEPTH = 12
READ_ERRORS = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def find(root: Path | zipfile.Path, field: str = "folder") -> list[Trial | EventLog]:
    """Returns the trials and logs under a folder. Raises InvalidInput if there is none."""
    if found := list(_found_in(root, (root.name,))):
        return found
    wanted = f"{', '.join(RESULTS)} or TensorBoard's event files"
    raise InvalidInput({field: [f"It holds no trial: no folder in it has {wanted}."]})


def find_in_zip(file: IO[bytes], name: str = "upload") -> list[Trial | EventLog]:
    """Returns the trials in a zip. One at its top level is called `name`. Raises InvalidInput."""
    if file.seek(0, 2) > MAX_ZIP_BYTES:
        raise InvalidInput({"zip": [TOO_LARGE]})
    try:
        archive = open_zip(file)
    except (*READ_ERRORS, ValueError) as error:
        advice = (
            " Give the folder of this event file, or a zip of it." if "tfevents" in name else ""
        )
        raise InvalidInput({"zip": [f"It cannot be read as a zip: {error}.{advice}"]}) from None
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InvalidInput({"zip": ["It unpacks to more than 20 GB. Import it in parts."]})
    archive.filename = name
    return find(zipfile.Path(archive), "zip")


def _found_in(folder: Entry, names: tuple[str, ...]) -> Iterator[Trial | EventLog]:
    """Yields what lies under the folder, by name. One that cannot be listed fails when read."""
    log = EventLog(folder, names)
    try:
        has_events = bool(event_files_in(folder))
        is_trial = _is_trial(folder, has_events)
        subfolders = [entry for entry in folder.iterdir() if entry.is_dir()]
    except READ_ERRORS:
        is_trial = True
    if is_trial:
        yield Trial(folder)
        return
    if has_events:
        yield log
    if len(names) > MAX_DEPTH:
        return
    for entry in sorted(subfolders, key=lambda entry: entry.name):
        if not (entry.name.startswith((".", "__MACOSX")) or (has_events and log.is_own(entry))):
            yield from _found_in(entry, (*names, entry.name))


def _is_trial(folder: Entry, has_events: bool) -> bool:
    """Tells whether the folder is Tune's. Other libraries write a progress.csv too."""
    files = files_in(folder)
    results = RESULTS.keys() & files.keys()
    if has_events and results == {"progress.csv"}:
        with files["progress.csv"].open("rb") as file:
            return b"training_iteration" in file.read(2**20).lower().replace(b" ", b"_")
    return bool(results)
