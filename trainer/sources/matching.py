"""Makes the config that a source has just built into the one that its run is known to have."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms import AlgorithmConfig

from trainer import keys
from trainer.sources import search_spaces
from trainer.sources.capturing import Captured
from trainer.sources.describing import describe
from trainer.sources.overrides import set_values, with_overrides
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.fields.catalog import attribute_of, settings_of
from trainer.spec.fields.field_overrides import DERIVED, ENV
from trainer.spec.paths import values_of
from trainer.user_code import CodeError

_ABSENT = "none"


def config_of_run(
    captured: Captured, built: BuiltConfig | None, overrides: Mapping[str, Any]
) -> AlgorithmConfig:
    """Returns the config with the values of `built`, and the overrides over them.

    Values differ where the run was a script's second Algorithm or a trial of Tune's, or where the
    source draws them or asks the cluster. Raises CodeError if anything else differs.
    """
    still_open = captured.search_spaces if built is None else built.search_spaces
    if unset := [path for path in still_open if not search_spaces.is_set_by(path, overrides)]:
        raise search_spaces.refusal(unset, "Give each a value under `config`, or with --set.")
    config = captured.config.copy(copy_frozen=False)
    if built is not None:
        overridden = values_of({"config": overrides})
        replaced = {path for path, value in overridden.items() if not isinstance(value, dict)}
        _require_same_code(captured, built, replaced)
        _restore_values(config, captured.algorithm_class, built, replaced)
    return with_overrides(config, captured.algorithm_class, overrides)


def _require_same_code(captured: Captured, built: BuiltConfig, replaced: set[str]) -> None:
    def code_of(described: BuiltConfig) -> dict[str, Any]:
        found: dict[str, Any] = {
            "The algorithm": described.class_name,
            "Its base": described.algorithm,
        }
        if ENV not in (*replaced, *captured.search_spaces):
            found[ENV] = described.values.get(ENV)
        return found | described.code | {"The modules": ", ".join(sorted(described.modules))}

    now, then = code_of(describe(captured.config, captured.algorithm_class)), code_of(built)
    for name in now | then:
        if now.get(name) != then.get(name):
            raise _mismatch(name, now.get(name) or _ABSENT, then.get(name) or _ABSENT)


def _restore_values(
    config: AlgorithmConfig, algorithm_class: type, built: BuiltConfig, replaced: set[str]
) -> None:
    settings = settings_of(built.algorithm)
    kept = {*replaced, "multi_agent.policies"}  # The same modules may come in another order.

    def value_of(described: BuiltConfig, path: str) -> Any:
        has_default = path in settings and path not in DERIVED
        return described.values.get(path, settings[path].default if has_default else None)

    def differences() -> dict[str, tuple[Any, Any]]:
        now = describe(config, algorithm_class)
        paths = (path for path in now.values | built.values if path not in kept)
        pairs = {path: (value_of(now, path), value_of(built, path)) for path in paths}
        return {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}

    changes = {}
    for path, (now, then) in differences().items():
        changes[path] = _changed_part(getattr(config, attribute_of(path), now), now, then, path)
        print(f"The source now gives {path} = {now!r}. This run has {then!r}, and keeps it.")
    set_values(config, changes)
    for path, (now, then) in differences().items():
        raise _mismatch(path, now, then)


def _changed_part(held: Any, now: Any, then: Any, path: str) -> Any:
    """Returns what to set a setting to. `held` is its value itself, and `now` that as data.

    An object is known only by its name, so it is kept, or else cannot be brought back.
    """
    if not (isinstance(held, dict) and isinstance(then, dict)):
        if not search_spaces.is_plain(held):
            raise _mismatch(path, now, then)
        return float(then) if then in ("inf", "-inf") else then
    part = {}
    for (key, value), name in zip(held.items(), now, strict=True):
        if name in then:
            is_same = now[name] == then[name]
            part[key] = value if is_same else _changed_part(value, now[name], then[name], path)
    return part | keys.decode({name: then[name] for name in then if name not in now})


def _mismatch(name: str, now: object, then: object) -> CodeError:
    return CodeError(
        f"The source does not build what this run has. {name}: {now} now, and {then} in the run. "
        "Only the first Algorithm that a source builds can be built again without its script."
    )
