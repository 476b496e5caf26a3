"""What can be told from a config that was dumped as JSON. It need not be fit to launch."""

import itertools
import re
from dataclasses import dataclass
from typing import Any

from trainer.conversion import files
from trainer.conversion.draft import Level
from trainer.spec import reading
from trainer.spec.algorithms import ALGORITHMS, RETIRED
from trainer.spec.differences import leaves
from trainer.spec.problems import SpecError

UNKNOWN_ENV = "unknown"
MAX_PARAMS = 500
_TELLTALES = {
    "APPO": {"vtrace", "clip_param"},
    "IMPALA": {"vtrace"},
    "SAC": {"target_entropy"},
    "DQN": {"dueling"},
    "PPO": {"clip_param"},
}
"""Settings by which an algorithm is known, where the folder's name does not say."""


@dataclass(frozen=True)
class Dump:
    spec: dict[str, Any]
    params: dict[str, Any]
    """By path: values that the spec cannot hold, which may be all that tells two trials apart."""


def read(dump: bytes, name: str, notes: list[str]) -> Dump:
    try:
        raw = reading.read(dump, lenient=True)
    except reading.Unreadable:
        raw = None  # The converter says why.
    raw = raw if isinstance(raw, dict) else {}
    algorithm = _algorithm_of(name, dump)
    try:
        spec, lost = _converted(dump, algorithm, notes)
    except SpecError as error:
        notes.append(f"Its settings could not be converted: {error}")
        spec = {"algorithm": RETIRED.get(algorithm, algorithm)} if algorithm else {}
        seed = {"debugging": {"seed": raw["seed"]}} if isinstance(raw.get("seed"), int) else {}
        spec["config"] = {"environment": {"env": raw.get("env")}, **seed}
        lost = list(raw)
    spec.pop("code", None)  # A package of that name here is not the code that it ran.
    environment = spec.setdefault("config", {}).setdefault("environment", {})
    if not isinstance(environment.get("env"), str):
        environment["env"] = UNKNOWN_ENV
    return Dump(spec, _params(raw, set(lost) - {"env", "seed"}))


def _converted(dump: bytes, algorithm: str, notes: list[str]) -> tuple[dict[str, Any], list[str]]:
    """With the keys that were not carried over as they were. Raises SpecError."""
    if not dump:
        raise SpecError({"params.json": ["There is none."]})
    if not algorithm:
        raise SpecError({"algorithm": ["It is not one that rlweb knows."]})
    converted = files.convert(dump, algorithm)[0]
    said = [note for note in converted.notes if note.level != Level.MINOR]
    notes += [f"{note.key}: {note.message}" for note in said]
    return converted.spec, [note.key for note in said]


def _params(raw: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    """Callbacks may hold a token, and an object's address differs between like trials."""
    within = tuple(f"{key}." for key in keys)
    found = (
        (path, re.sub(" at 0x[0-9a-fA-F]+", "", value) if isinstance(value, str) else value)
        for path, value in leaves(raw)
        if f"{path}.".startswith(within) and "callback" not in path
    )
    return dict(itertools.islice(found, MAX_PARAMS))


def _algorithm_of(folder: str, params: bytes) -> str:
    """Tune begins a trial's name with it, as in PPO_CartPole-v1 or DQNTrainer_…"""
    known = sorted([*ALGORITHMS, *RETIRED], key=len, reverse=True)
    if named := re.match(rf"(?i)({'|'.join(known)})(trainer)?(_|-|$)", folder):
        return named[1].upper()
    keys = {each.decode() for each in re.findall(rb'"(\w+)"\s*:', params)}
    return next((name for name, telltales in _TELLTALES.items() if telltales <= keys), "")
