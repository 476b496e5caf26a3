"""Reads what it can from a config that was dumped as JSON, even one that cannot be launched."""

import hashlib
import itertools
import json
import re
from dataclasses import dataclass
from typing import Any

from trainer.algorithms import OFFERED, RETIRED, proper_name
from trainer.conversion import files, rules
from trainer.conversion.draft import Level
from trainer.spec import yaml_io
from trainer.spec.differences import leaves
from trainer.spec.fields.catalog import MODEL, settings_of
from trainer.spec.fields.field_overrides import SEED
from trainer.spec.problems import SpecError

UNKNOWN_ENV = "unknown"
SB3, CLEANRL = OTHER_LIBRARIES = ("SB3", "CleanRL")
"""The algorithm of a run that was imported from one of these begins with its name."""
MAX_PARAMS = 2000
RAYS_OWN_CODE = r"^<(class '|function )?(ray\.(?!rllib\.examples)|AlgorithmConfig\.)"
"""Matches how one of Ray's classes or functions is printed. It differs by release alone."""
_SECRET = re.compile(r"callback|(^|[._])(api_?key|token|secret|password)$", re.IGNORECASE)


@dataclass(frozen=True)
class Dump:
    spec: dict[str, Any]
    settings: dict[str, Any]
    """The values that the run trained with, by today's paths. Defaults are among them."""
    params: dict[str, Any]
    """The dump's values by their own keys, such as `model.dim`."""
    telling: set[str]
    """The keys of the params that no setting stands for, and that may tell two trials apart."""

    @property
    def digest(self) -> str:
        """A hash of the params, which is the same for dumps that differ only in layout."""
        text = json.dumps(self.params, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest() if self.params else ""


def read(dump: bytes, name: str, notes: list[str]) -> Dump:
    try:
        raw = yaml_io.read(dump, lenient=True)
    except yaml_io.Unreadable as error:
        notes.append(f"Its params.json cannot be read. {error}")
        raw = None
    raw = raw if isinstance(raw, dict) else {}
    algorithm = _algorithm_of(name, raw)
    try:
        converted = _converted(dump, algorithm)
    except SpecError as error:
        notes.append(f"Its settings could not be converted: {error}")
        spec: dict[str, Any] = {"algorithm": RETIRED.get(algorithm, algorithm)} if algorithm else {}
        seed = {"debugging": {"seed": raw["seed"]}} if isinstance(raw.get("seed"), int) else {}
        spec["config"] = {"environment": {"env": raw.get("env")}, **seed}
        settings = {SEED: raw["seed"]} if "seed" in raw else {}
        lost = set(raw)
    else:
        shown = [note for note in converted.notes if note.level != Level.MINOR]
        notes += [f"{note.key}: {note.message}" for note in shown]
        spec, lost = converted.spec, {note.key for note in shown}
        settings = _default_network(raw, algorithm) | converted.settings
    spec.pop("code", None)  # A package of that name here is not the code that it ran.
    environment = spec.setdefault("config", {}).setdefault("environment", {})
    if not isinstance(environment.get("env"), str):
        environment["env"] = UNKNOWN_ENV
    params = params_of(raw)
    return Dump(spec, settings, params, _distinguishing_keys(params, lost - {"env", "seed"}))


def _converted(dump: bytes, algorithm: str) -> files.Converted:
    """Returns the converted dump, or raises SpecError."""
    if not dump:
        raise SpecError({"params.json": ["There is none."]})
    if not algorithm:
        raise SpecError({"algorithm": ["It is not one that rlweb knows."]})
    return files.convert(dump, algorithm)[0]


def _default_network(raw: dict[str, Any], algorithm: str) -> dict[str, Any]:
    """Returns the defaults of RLlib's network, which a dump of the new API stack leaves out."""
    if not rules.is_a_dump_of_the_new_stack(raw) or raw.get("_rl_module_spec"):
        return {}
    return {
        path: setting.default
        for path, setting in settings_of(RETIRED.get(algorithm, algorithm)).items()
        if path.startswith(MODEL) and not setting.ignored
    }


def without_addresses(text: str) -> str:
    """Removes objects' memory addresses, which differ between trials that are otherwise alike."""
    return re.sub(" at 0x[0-9a-fA-F]+", "", text)


def params_of(raw: dict[str, Any]) -> dict[str, Any]:
    """Returns the values by their dotted keys, less any that may be a secret."""
    params = (
        (path, without_addresses(value) if isinstance(value, str) else value)
        for path, value in leaves(raw)
        if not _may_be_secret(path, value)
    )
    return dict(itertools.islice(params, MAX_PARAMS))


def _may_be_secret(path: str, value: object) -> bool:
    """Returns whether the value may hold a token, as a callback printed with arguments can."""
    is_a_name = re.fullmatch(r"<(class '[\w.]+'|[\w.]+ object at \w+)>", str(value))
    return bool(_SECRET.search(path)) and isinstance(value, str | list) and not is_a_name


def _distinguishing_keys(params: dict[str, Any], lost: set[str]) -> set[str]:
    prefixes = tuple(f"{key}." for key in lost)
    return {
        path
        for path, value in params.items()
        if f"{path}.".startswith(prefixes)
        and "callback" not in path
        and not re.match(RAYS_OWN_CODE, str(value))
    }


def _algorithm_of(folder: str, raw: dict[str, Any]) -> str:
    """Returns the algorithm that begins the folder's name, or else that the keys point to."""
    known = sorted([*OFFERED, *RETIRED], key=len, reverse=True)
    if named := re.match(rf"(?i)({'|'.join(known)})(trainer)?(_|-|$)", folder):
        return proper_name(named[1])
    keys = {key for path, _ in leaves(raw) for key in path.split(".")}
    matches = [
        (len(adapter.recognised_by), adapter.order, adapter.name)
        for adapter in OFFERED.values()
        if adapter.recognised_by and adapter.recognised_by <= keys
    ]
    return max(matches)[-1] if matches else ""
