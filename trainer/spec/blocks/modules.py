"""A spec's `modules`: which of them learn, and what each one's network and first weights are."""

from dataclasses import asdict, dataclass, field
from typing import Any

from trainer.spec.fields.catalog import MODEL, settings_of
from trainer.spec.fields.value_types import Choice, MappingOf, ModuleName, Number
from trainer.spec.problems import Problems, suggest

KINDS = Choice(("trained", "frozen", "random", "fixed"))
TRAINED = "multi_agent.policies_to_train"
MODEL_CONFIG = MappingOf(path=MODEL)


@dataclass(frozen=True)
class Module:
    kind: str = "trained"
    action: Any = None
    """What a fixed one always does."""
    model_config: dict[str, Any] = field(default_factory=dict)
    """Over `rl_module.model_config`."""
    checkpoint: int | None = None
    """The id of the one that its first weights come from."""
    checkpoint_module: str | None = None

    @property
    def has_network(self) -> bool:
        return self.kind in ("trained", "frozen")

    def to_data(self) -> dict[str, Any]:
        blank = asdict(Module())
        return {key: value for key, value in asdict(self).items() if value != blank[key]}

    @classmethod
    def from_data(cls, data: object) -> "Module":
        """Reads a module.

        Its `model_config` is checked by `read_modules`, which knows the algorithm.
        """
        given = {"kind": data} if isinstance(data, str) else data or {}
        if not isinstance(given, dict):
            raise ValueError("Expected a module's settings, such as {kind: frozen}.")
        kinds = {
            "kind": KINDS.clean,
            "action": lambda action: action,
            "model_config": MODEL_CONFIG.clean,
            "checkpoint": Number(1, 2**53, whole=True).clean,
            "checkpoint_module": ModuleName().clean,
        }
        values: dict[str, Any] = {}
        for key, value in given.items():
            if key not in kinds:
                raise ValueError(f"A module's keys are {', '.join(kinds)}.{suggest(key, kinds)}")
            try:
                values |= {} if value is None else {key: kinds[key](value)}
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        module = cls(**values)
        if (module.kind == "fixed") != (module.action is not None):
            raise ValueError("A module of the kind fixed has an action, and no other kind does.")
        if not module.has_network and (module.model_config or module.checkpoint):
            raise ValueError(f"A {module.kind} module has no network, so no settings or weights.")
        if module.checkpoint_module and not module.checkpoint:
            raise ValueError("Give the checkpoint that checkpoint_module is in.")
        return module


def read_modules(
    data: object, algorithm: str, problems: Problems, *, free_model: bool = False
) -> dict[str, Any]:
    """Returns the valid modules as data. With `free_model`, `model_config` may hold any key."""
    if not isinstance(data, dict):
        problems.error("modules", "Expected modules by name, such as {rival: {kind: frozen}}.")
        return {}
    modules = {}
    for name, given in data.items():
        try:
            module = Module.from_data(given).to_data()
            for key, value in module.get("model_config", {}).items():
                module["model_config"][key] = _model_setting(key, value, algorithm, free_model)
            modules[ModuleName().clean(name)] = module
        except ValueError as error:
            problems.error(f"modules.{name}", str(error))
    return modules


def stated_kind(given: object) -> str:
    """Returns the kind that a module's entry names, which is empty if it names none."""
    kind = given.get("kind") if isinstance(given, dict) else given
    return str(kind or "").strip().lower()


def check_trained(data: object, listed: list[str] | None, problems: Problems) -> None:
    """Refuses a module that is said to be trained and that `policies_to_train` leaves out."""
    if listed is None or not isinstance(data, dict):
        return
    for name, given in data.items():
        if stated_kind(given) == "trained" and name not in listed:
            message = f"{name} is of the kind trained, and policies_to_train leaves it out."
            fix = {TRAINED: [*listed, name]}
            problems.error(f"modules.{name}", f"{message} List it, or make it frozen.", fix)


def _model_setting(name: str, value: object, algorithm: str, is_free: bool) -> Any:
    settings = settings_of(algorithm)
    setting = settings.get(f"{MODEL}.{name}")
    if is_free and (setting is None or setting.ignored):
        return value
    if setting is None:
        known = [path.rpartition(".")[2] for path in settings if path.startswith(MODEL)]
        raise ValueError(f"model_config has no setting {name}.{suggest(name, known)}")
    if setting.ignored:
        raise ValueError(f"{name} would have no effect. {setting.ignored}")
    try:
        return setting.kind.clean(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
