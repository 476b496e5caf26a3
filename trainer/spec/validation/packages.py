"""Holds a spec against its code package, by what parsing the package has found."""

import hashlib
import json
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from trainer import keys
from trainer.envs.agents import Agent
from trainer.envs.checks.figures import AgentFigures
from trainer.envs.recipe import CODE
from trainer.spec.blocks.code import EVALUATION_FUNCTION, MAPPING, PACKAGE, REQUIREMENTS, dotted
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.building.bundles import Demand
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.model import Spec
from trainer.spec.paths import changed
from trainer.spec.problems import Problems, nearest
from trainer.user_code import Named

DIGEST_SHOWN = 12
_NEEDS_SOURCE = (
    "Its name is that of rlweb's own package, so only a script or a spec with a source gets it."
)


@dataclass(frozen=True)
class SourceFile:
    path: str
    defined: Mapping[str, str]
    """The names at its top level, each with the role that it seems fit for, if any."""
    imported: Mapping[str, str]
    """The names that it takes from elsewhere, each with its full name there."""
    error: str = ""
    """Why nothing in it can be used."""
    imports: Mapping[str, str] = field(default_factory=dict)
    """The full name of all that it imports, at any depth, each with its likely role, if any."""


@dataclass(frozen=True)
class Package:
    """One snapshot."""

    name: str
    digest: str
    modules: Mapping[str, SourceFile]
    paths: Collection[str] = ()
    """Those of all its files."""
    hidden: tuple[str, ...] = ()
    """Its files and folders that no job gets, since they would hide a module that jobs need."""
    own_trainer: tuple[str, ...] = ()
    """Those that are named `trainer`."""
    is_latest: bool = True
    warnings: Sequence[str] = ()
    requirements_error: str = ""
    requirements_warnings: Sequence[str] = ()

    @property
    def pin(self) -> str:
        return f"{self.name}@{self.digest[:DIGEST_SHOWN]}"

    def without_own_trainer(self) -> "Package":
        """Returns the package as a job has it whose spec has no `source`."""
        hidden = {
            module: SourceFile(file.path, {}, {}, _NEEDS_SOURCE)
            for module, file in self.modules.items()
            if file.path.startswith(self.own_trainer)
        }
        warnings = [*self.warnings, *(f"{path}: {_NEEDS_SOURCE}" for path in self.own_trainer)]
        return replace(self, modules={**self.modules, **hidden}, warnings=warnings)

    def names(self) -> dict[str, str]:
        """Returns the package's names with their roles.

        A file that has two dotted names is listed under the shorter.
        """
        shortest = {self.modules[m].path: m for m in sorted(self.modules, key=len, reverse=True)}
        return {
            f"{module}.{name}": role
            for module in sorted(shortest.values())
            for name, role in self.modules[module].defined.items()
        }

    @cached_property
    def libraries(self) -> dict[str, str]:
        """The full names of all that it imports from outside itself, with their likely roles."""
        # A script in a folder imports its neighbours by their bare names.
        parts = [module.split(".") for module in self.modules]
        own = {".".join(names[start:]) for names in parts for start in range(len(names))}
        tops = {"", *(names[0] for names in parts)}
        return {
            name: role
            for file in self.modules.values()
            for name, role in file.imports.items()
            if name.partition(".")[0] not in tops and own.isdisjoint((name, Named(name).module))
        }

    def full_name(self, name: str) -> str:
        """Returns the library's own name for what a file imports from one, and any other as it is.

        A job tells a library's class by that name, and checks what it is before it calls it.
        """
        module, _, last = name.rpartition(".")
        origin = self.modules[module].imported.get(last, "") if module in self.modules else ""
        return origin if "." in origin and origin in self.libraries else name


@dataclass(frozen=True)
class Reading:
    """What a job found that a source builds, before any override."""

    built: BuiltConfig
    demand: Demand
    agents: tuple[Agent, ...] = ()


class Packages(Protocol):
    def find(self, reference: str) -> Package:
        """Raises LookupError, with a message for the user."""

    def agents(self, key: str) -> tuple[Agent, ...]:
        """Returns the agents that a job found in the environment with this key, if any did."""

    def random_play(self, key: str) -> tuple[AgentFigures, ...]:
        """Returns what random play has shown of the environment or the source with this key."""

    def reading(self, key: str) -> Reading | None:
        """Returns what the source with this key builds, if a job has read it."""


def environment_key(spec: Spec, digest: str) -> str:
    """Returns a key for all that decides an environment's agents and spaces."""
    return _key_of([digest, asdict(spec.recipe), spec.env_config, bool(spec.get(REQUIREMENTS))])


def source_key(spec: Spec, digest: str) -> str:
    """Returns a key for all that decides what a spec's source builds."""
    return _key_of([digest, spec.data["source"], bool(spec.get(REQUIREMENTS))])


def _key_of(made_from: list[Any]) -> str:
    return hashlib.sha256(json.dumps(keys.encode(made_from), sort_keys=True).encode()).hexdigest()


def check_package(spec: Spec, packages: Packages | None, problems: Problems) -> Package | None:
    """Checks the names that the spec takes from its package.

    If `packages` is None, the spec is meant for another installation.
    """
    names = spec.code_names
    if not (spec.code.package or names or spec.get(REQUIREMENTS)) or PACKAGE in problems.errors:
        return None
    if packages is None:
        problems.warn(PACKAGE, "Not checked: the package must be where this is launched.")
        return None
    try:
        package = packages.find(spec.code.package)
    except LookupError as error:
        problems.error(PACKAGE, str(error))
        return None
    if package.own_trainer and "source" not in spec.data:
        package = package.without_own_trainer()
    for path, named in names:
        fault, meant = _fault_at(path, named, package)
        if fault:
            hint = f" Did you mean {meant}?" if meant else ""
            problems.error(
                path, fault + hint, {ENV: CODE + meant} if meant and path == ENV else None
            )
    for warning in package.warnings:
        problems.warn(PACKAGE, warning)
    if not package.is_latest:
        message = f"This is an earlier snapshot. {package.name} has changed since."
        problems.warn(PACKAGE, message, {PACKAGE: package.name})
    if spec.get(REQUIREMENTS):
        if package.requirements_error:
            problems.error(REQUIREMENTS, package.requirements_error, {REQUIREMENTS: None})
        for warning in package.requirements_warnings:
            problems.warn(REQUIREMENTS, warning)
    return package


def with_full_names(spec: Spec, package: Package) -> Spec:
    """Returns the spec, with each library's class under the name that its library gives it."""
    if not spec.code_names:
        return spec
    data = {**spec.data, "code": spec.code.renamed(package.full_name)}
    if env := spec.recipe.own:
        data = changed(data, {ENV: CODE + package.full_name(env.name)})
    return replace(spec, data=data)


def _fault_at(path: str, named: Named, package: Package) -> tuple[str, str | None]:
    """Returns what `fault_in` does, but allows a library's class that the package imports.

    Whoever launches chooses its arguments, and may have no right to bring code. So the package's
    source must import the class or its very module, and a library's function is never allowed.
    """
    name, libraries = package.full_name(named.name), package.libraries
    module, _, last = name.rpartition(".")
    if not module or (name not in libraries and module not in libraries):
        if f"{module}.*" in libraries:
            return f"{package.name} imports * from {module}. Import {last} by its name.", None
        if any(name.startswith(f"{imported}.") for imported in libraries):
            return f"{package.name} imports neither {name} nor the module {module}.", None
        return fault_in(named, package)
    if name.partition(".")[0] in sys.stdlib_module_names:
        return f"{name} is of Python's standard library, which a spec cannot name.", None
    if path in (MAPPING, EVALUATION_FUNCTION) or not (last[:1].isupper() and last.isidentifier()):
        advice = "For a function, define one in the package that calls it."
        return f"Of a library, a spec can name only a class, and not {name} here. {advice}", None
    return "", None


def fault_in(named: Named, package: Package) -> tuple[str, str | None]:
    """Returns what is wrong with a name, if anything, and the name that may have been meant."""
    file, name = package.modules.get(named.module), named.name.rpartition(".")[2]
    if file and file.error:
        return f"{file.path}: {file.error}", None
    if file and name in file.defined:
        return "", None
    known = package.names()
    last = dotted(named.name).rpartition(".")[2]
    namesake = next((candidate for candidate in known if candidate.endswith(f".{last}")), None)
    if file and name in file.imported:
        return f"{file.path} only imports {name}, as {file.imported[name]}.", namesake
    meant = namesake or nearest(named.name, known)
    if file:
        return f"{file.path} defines no {name} at its top level.", meant
    if not named.module:
        return f"Give the file's module too, as in maze.{name}.", meant
    missing = f"{package.name} has no file {named.module.replace('.', '/')}.py"
    return f"{missing}, and imports no such library.", meant
