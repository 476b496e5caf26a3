"""Converts a file into specs: `rllib train` YAML, Tune's params.json, or a flat dict."""

import ast
from dataclasses import dataclass
from typing import Any

from trainer.algorithms import OFFERED, RETIRED, proper_name
from trainer.conversion.checkpointing import note_what_is_kept
from trainer.conversion.draft import Draft, Level, Note
from trainer.conversion.environments import settle_environment
from trainer.conversion.keys import Translator, is_code
from trainer.conversion.stops import translate_stop
from trainer.spec import yaml_io
from trainer.spec.blocks.registry import KEYS
from trainer.spec.fields import field_overrides, renames
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.problems import SpecError
from trainer.spec.validation.checking import ALGORITHM

MAX_EXPERIMENTS = 100

_EXPERIMENT_KEYS = {"run", "algorithm", "env", "config", "stop"}
_RESERVED_NAMES = {
    *KEYS,
    *field_overrides.SECTIONS,
    *renames.SECTIONS,
    "env_config",
    "evaluation_config",
}


@dataclass(frozen=True)
class Converted:
    spec: dict[str, Any]
    notes: list[Note]
    settings: dict[str, Any]
    """All that the file gives, by path. The spec leaves out most that are at their defaults."""


def convert(source: str | bytes, algorithm: str = "", env: str = "") -> list[Converted]:
    """Returns a spec for each experiment in the file, or raises SpecError by the file's keys.

    `algorithm` and `env` take the place of the file's.
    """
    experiments, file_notes = _experiments(_read(source))
    converted = []
    errors: dict[str, list[str]] = {}
    for name, experiment in experiments.items():
        try:
            converted.append(_convert(name, dict(experiment), algorithm.strip(), env.strip()))
        except SpecError as error:
            prefix = f"{name}." if len(experiments) > 1 else ""
            errors |= {prefix + key: messages for key, messages in error.errors.items()}
    if errors:
        raise SpecError(errors)
    converted[0].notes.extend(file_notes)
    return converted


def to_data(converted: list[Converted]) -> dict[str, Any]:
    notes = [
        {"key": note.key, "message": note.message, "level": note.level.value, "spec": index}
        for index, experiment in enumerate(converted)
        for note in experiment.notes
    ]
    return {"specs": [experiment.spec for experiment in converted], "notes": notes}


def _read(source: str | bytes) -> object:
    try:
        return _python_dict(source) or yaml_io.read(source, lenient=True)
    except yaml_io.Unreadable as error:
        raise SpecError({"file": [f"It cannot be read. {error}"]}) from None


def _python_dict(source: str | bytes) -> object:
    """Returns the data if the source is a Python dict, and otherwise None.

    YAML would take `None` for text, and split a tuple at its comma.
    """
    if len(source) > yaml_io.MAX_BYTES:
        return None
    text = source if isinstance(source, str) else yaml_io.decoded(source)
    try:
        match ast.parse(text.strip()).body:
            case [ast.Expr(ast.Dict() as tree) | ast.Assign(value=ast.Dict() as tree) as statement]:
                pass
            case _:
                return None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    try:
        data = ast.literal_eval(tree)
    except (ValueError, TypeError):
        if isinstance(statement, ast.Assign):
            raise yaml_io.Unreadable("A Python dict may hold plain values only.") from None
        return None
    for node in ast.walk(tree):
        if not isinstance(node, ast.Dict):
            continue
        pairs = zip(node.keys, node.values, strict=True)
        yaml_io.unique(
            [(ast.literal_eval(key or value), ast.literal_eval(value)) for key, value in pairs]
        )
    return yaml_io.plain(data)


def _experiments(data: object) -> tuple[dict[str, dict[str, Any]], list[Note]]:
    """Returns the experiments by name, and notes on blocks left out. A bare config is named ""."""
    if not isinstance(data, dict) or not data:
        raise SpecError({"file": ["Expected settings with their values, or named experiments."]})
    if not all(
        name not in _RESERVED_NAMES and isinstance(block, dict) for name, block in data.items()
    ):
        return {"": data}, []
    # Beside blocks that say what to run, one that does not is there for YAML's aliases.
    named = {name: block for name, block in data.items() if "run" in block}
    named = named or {
        name: block for name, block in data.items() if block.keys() & _EXPERIMENT_KEYS
    }
    if len(named) > MAX_EXPERIMENTS:
        raise SpecError({"file": [f"It holds more than {MAX_EXPERIMENTS} experiments."]})
    others = [Note(name, "Left out: it has no run key.") for name in data if name not in named]
    return (named, others) if named else ({"": data}, [])


def _convert(name: str, experiment: dict[str, Any], algorithm: str, env: str) -> Converted:
    stated = {key: experiment.pop(key) for key in ("run", "algorithm") if key in experiment}
    algorithm, notes = _algorithm({key: value for key, value in stated.items() if value}, algorithm)
    draft = Draft(RETIRED.get(algorithm, algorithm), notes)
    top_level = {
        key: experiment.pop(key)
        for key in ("name", "code", "mapping", "seeds")
        if experiment.get(key)
    }
    translate_stop(experiment.pop("stop", None), draft)
    if (samples := experiment.pop("num_samples", None)) not in (None, 1):
        top_level["seeds"] = samples
    config = experiment.pop("config", None) or {}
    if not isinstance(config, dict):
        raise SpecError({"config": ["Expected settings with their values."]})
    Translator(draft, experiment | config).translate(experiment, config)

    stated_env = draft.value_of(ENV)
    if env:
        draft.carry("--env", ENV, env, rank=9)
    elif stated_env is None:
        draft.note("env", "The file names no environment. Which is it?", Level.ASKED)
    elif is_code(stated_env):
        message = "This is a class, stored as text. Which is it? Yours is named as code:maze.Maze."
        draft.note("env", message, Level.ASKED)
    settle_environment(draft)
    note_what_is_kept(draft)
    spec = ({"name": name} if name else {}) | {"algorithm": algorithm} | draft.finish() | top_level
    in_order = {key: spec.pop(key) for key in KEYS if key in spec} | spec
    notes = sorted(draft.notes, key=lambda note: list(Level).index(note.level))
    return Converted(in_order, notes, draft.settings())


def _algorithm(stated: dict[str, Any], given: str) -> tuple[str, list[Note]]:
    names = {proper_name(name) for name in stated.values()}
    key = next(iter(stated), "algorithm")
    if not given and not names:
        asked = f"The file does not name its algorithm. Which is it: {ALGORITHM.wanted}?"
        raise SpecError({"algorithm": [asked]})
    if not given and len(names) > 1:
        raise SpecError({key: ["run and algorithm are one setting, and differ."]})
    name = proper_name(given) or next(iter(names))
    if name in RETIRED:
        message = f"RLlib no longer has {name}. Its settings are read as those of {RETIRED[name]}"
        return name, [Note(key, f"{message}, the nearest. Train with that?", Level.ASKED)]
    if name not in OFFERED:
        asked = f"{name[:80]} is not on offer. Which is nearest: {ALGORITHM.wanted}?"
        raise SpecError({"algorithm": [asked]})
    replaced = [Note(key, f"{other} is replaced by {name}.") for other in names - {name}]
    return name, replaced
