"""A spec's `code`: the package, and the names in it that the run uses."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from trainer import keys
from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import Boolean, Kind, MappingOf, ModuleName, Nullable, Text
from trainer.spec.problems import suggest
from trainer.user_code import Named

PACKAGE = "code.package"
REQUIREMENTS = "code.requirements"
MODULES = "code.modules"
ALGORITHM = "code.algorithm"
MAPPING = "code.mapping"
MULTI_MODULE = "code.multi_module"
SHARED_MODULES = "code.shared_modules"
EVALUATION_FUNCTION = "code.evaluation"
ENV_RUNNER = "code.env_runner"
ARGUMENTS = MappingOf("arguments, such as {size: 8}", path="args")


@dataclass(frozen=True)
class PackageName(Kind):
    pinnable: bool = True
    wanted = "a package's name, of letters, digits, _ . and -"

    def clean(self, value: object) -> str:
        text = Text(150).clean(value)
        pin = "(@[0-9a-f]{7,64})?" if self.pinnable else ""
        if not re.fullmatch(rf"\w[\w.-]{{0,79}}{pin}", text):
            raise self.refuse(value)
        return text


@dataclass(frozen=True)
class Name(Kind):
    """One name, bare or with arguments."""

    role: str
    wanted = "a file's module and a name in it, such as nets.MazeNet, or {name, args}"

    def clean(self, value: Any) -> Any:
        if isinstance(value, list) and len(value) > 1:
            raise ValueError(f"A run takes one {self.role} here, and {len(value)} are named.")
        if isinstance(value, list) and value:
            value = value[0]
        given = value if isinstance(value, dict) else {"name": value}
        for key in given.keys() - {"name", "args"}:
            raise self.refuse(value, suggest(key, ("name", "args")) or " Arguments go in args.")
        if not isinstance(given.get("name"), str):
            raise self.refuse(value)
        name = dotted(given["name"])
        if "." not in name or len(name) > 300 or not all(map(str.isidentifier, name.split("."))):
            raise self.refuse(given["name"])
        args = ARGUMENTS.clean(given.get("args") or {})
        return {"name": name, "args": args} if args else name


def dotted(text: str) -> str:
    """Returns a dotted name for `nets:MazeNet` or `models/nets.py:MazeNet`."""
    return re.sub(r"(\.py)?::?|/", ".", text.strip().removeprefix("code:"))


@dataclass(frozen=True)
class Names(Kind):
    role: str
    wanted = "a list of names, such as [hooks.Curriculum]"

    def clean(self, value: object) -> list[Any]:
        return [
            Name(self.role).clean(entry)
            for entry in (value if isinstance(value, list) else [value])
        ]


@dataclass(frozen=True)
class OwnNetwork(Kind):
    wanted = "a module's name in the package, or {module, catalog, model_config}"

    def clean(self, value: object) -> dict[str, Any]:
        given = value if isinstance(value, dict) and "name" not in value else {"module": value}
        kinds = {"module": Name("module"), "catalog": Name("catalog"), "model_config": MappingOf()}
        for key in given.keys() - kinds.keys():
            raise self.refuse(value, suggest(key, kinds))
        return {key: kinds[key].clean(part) for key, part in given.items() if part}


SETTINGS = by_path(
    Setting(
        PACKAGE,
        Nullable(PackageName()),
        None,
        "For your own environment, network, callbacks or Algorithm. "
        "A bare name is its latest snapshot; with @ and a digest, that snapshot.",
        first=True,
    ),
    Setting(
        "code.wrappers",
        Nullable(Names("wrapper")),
        None,
        "Each is called with the environment and its arguments, innermost first.",
    ),
    Setting(
        "code.module",
        Nullable(Name("module")),
        None,
        "An RLModule. Its arguments go into model_config.",
    ),
    Setting(
        "code.catalog",
        Nullable(Name("catalog")),
        None,
        "A Catalog. Its arguments go into model_config.",
    ),
    Setting(
        MODULES,
        Nullable(MappingOf("modules with their networks", OwnNetwork(), ModuleName())),
        None,
        "Networks that differ by module: its name, then such as nets.Hunter, "
        "or {module: nets.Hunter, model_config: {width: 64}}.",
    ),
    Setting(
        MULTI_MODULE,
        Nullable(Name("multi-module")),
        None,
        "A MultiRLModule, which runs all modules. Its arguments are its own model_config.",
    ),
    Setting(
        SHARED_MODULES,
        Nullable(MappingOf("modules with their networks", OwnNetwork(), ModuleName())),
        None,
        "Modules that play no agent, for the multi-module to run: a name, then such as "
        "nets.Encoder, or {module: nets.Encoder, model_config: {width: 64}}.",
    ),
    Setting(
        MAPPING,
        Nullable(Name("mapping function")),
        None,
        "In place of mapping rules, a function of the agent's id and the episode that returns one "
        "of multi_agent.policies. It also gets its arguments.",
    ),
    Setting(
        "code.callbacks",
        Nullable(Names("callback")),
        None,
        "RLlibCallback classes, or functions named after a hook. What they log is charted.",
    ),
    Setting(
        "code.connectors", Nullable(Names("connector")), None, "From the environment to the module."
    ),
    Setting(
        "code.action_connectors",
        Nullable(Names("connector")),
        None,
        "From the module to the environment.",
    ),
    Setting(
        "code.learner_connectors",
        Nullable(Names("connector")),
        None,
        "From episodes to the train batch.",
    ),
    Setting(
        "code.learner",
        Nullable(Name("learner")),
        None,
        "A Learner. Its arguments go into learner_config_dict.",
    ),
    Setting(
        ALGORITHM,
        Nullable(Name("algorithm")),
        None,
        "An Algorithm, with the settings that its config class adds as its arguments. "
        "Under algorithm, choose the one of RLlib's that it extends, or else Custom.",
    ),
    Setting(
        EVALUATION_FUNCTION,
        Nullable(Name("evaluation function")),
        None,
        "Called at each evaluation_interval with the Algorithm, its evaluation runners and the "
        "arguments. It returns its metrics, its env steps and its agent steps.",
    ),
    Setting(
        ENV_RUNNER,
        Nullable(Name("env runner")),
        None,
        "A subclass of SingleAgentEnvRunner or MultiAgentEnvRunner.",
    ),
    Setting(REQUIREMENTS, Boolean(), False, "Install its requirements.txt for the job."),
)


@dataclass(frozen=True)
class Network:
    """With neither name, RLlib's own."""

    module: Named | None = None
    catalog: Named | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_own(self) -> bool:
        return bool(self.module or self.catalog)

    @property
    def model_config(self) -> dict[str, Any]:
        given = (named.args for named in (self.catalog, self.module) if named)
        merged = (*given, keys.decode(self.settings))
        return {name: value for args in merged for name, value in args.items()}


@dataclass(frozen=True)
class Code:
    data: Mapping[str, Any]

    @property
    def package(self) -> str:
        return self.data.get("package") or ""

    def named(self, key: str) -> tuple[Named, ...]:
        given = self.data.get(key) or []
        return tuple(map(Named.from_data, given if isinstance(given, list) else [given]))

    def one(self, key: str) -> Named | None:
        """Returns the name at a key that takes only one."""
        return next(iter(self.named(key)), None)

    @property
    def shared_modules(self) -> dict[str, Network]:
        given = self.data.get("shared_modules") or {}
        return {name: Code(network).network_of(name) for name, network in given.items()}

    def network_of(self, module: str) -> Network:
        given = {**self.data, **(self.data.get("modules") or {}).get(module, {})}
        net, catalog = map(Code(given).one, ("module", "catalog"))
        return Network(net, catalog, given.get("model_config", {}))

    @property
    def has_own_network(self) -> bool:
        """Whether the user's code may build a network, and so read any key of `model_config`."""
        modules = ("", *(self.data.get("modules") or ()))
        builds_one = any(map(self.data.get, ("algorithm", "shared_modules")))
        return builds_one or any(self.network_of(module).is_own for module in modules)

    def names(self) -> Iterator[tuple[str, Named]]:
        """Yields each name that the block takes from the package, with its setting's path."""
        for path, setting in SETTINGS.items():
            if isinstance(getattr(setting.kind, "kind", None), Name | Names):
                yield from ((path, named) for named in self.named(setting.name))
        for path in (MODULES, SHARED_MODULES):
            for own in map(Code, (self.data.get(SETTINGS[path].name) or {}).values()):
                yield from ((path, named) for named in own.named("module") + own.named("catalog"))

    def renamed(self, new_name: Callable[[str], str]) -> dict[str, Any]:
        """Returns the block's data, with each name that it takes from the package replaced."""

        def entry(given: Any) -> Any:
            if isinstance(given, list):
                return list(map(entry, given))
            if isinstance(given, dict):
                return given | {"name": new_name(given["name"])}
            return new_name(given)

        data = dict(self.data)
        for path in {path for path, _ in self.names()}:
            key = SETTINGS[path].name
            if path in (MODULES, SHARED_MODULES):
                data[key] = {name: Code(own).renamed(new_name) for name, own in data[key].items()}
            else:
                data[key] = entry(data[key])
        return data
