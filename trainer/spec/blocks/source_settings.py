"""The settings of a spec's `source`."""

from dataclasses import dataclass
from typing import Any

from trainer.spec import yaml_io
from trainer.spec.blocks.code import ARGUMENTS, Name
from trainer.spec.blocks.source import ARGS, FOLDER, FUNCTION, SCRIPT, VARIABLES
from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import Kind, Nullable, Text


@dataclass(frozen=True)
class FunctionName(Kind):
    wanted = "a file's module and a function in it, such as main.build"

    def clean(self, value: object) -> str:
        try:
            return Name("function").clean(Text(300).clean(value))
        except ValueError:
            raise self.refuse(value) from None


@dataclass(frozen=True)
class Arguments(Kind):
    """A script's command line as a list, or a function's keyword arguments as a mapping."""

    wanted = "a list such as [--level, 3] for a script, or {agents: 2} for a function"

    def clean(self, value: object) -> list[str] | dict[str, Any]:
        if isinstance(value, dict):
            return ARGUMENTS.clean(value)
        if not isinstance(value, list):
            raise self.refuse(value)
        for word in value:
            if isinstance(word, bool) or not isinstance(word, str | int | float):
                shown = yaml_io.write_inline(word)[:80]
                raise ValueError(f"A command line holds text and numbers. Put {shown} in quotes.")
            if "\0" in str(word):
                raise ValueError("A command line cannot hold a NUL character.")
        return [str(word) for word in value]


SETTINGS = by_path(
    Setting(
        SCRIPT,
        Nullable(Text(1000)),
        None,
        "A script of the package. The config is the one with which it builds an Algorithm, or "
        "calls Tune. The script is ended there, and rlweb trains the config.",
        first=True,
    ),
    Setting(
        FUNCTION,
        Nullable(FunctionName()),
        None,
        "In place of a script, a function of the package that returns an AlgorithmConfig.",
        first=True,
    ),
    Setting(
        ARGS,
        Nullable(Arguments()),
        None,
        "A script's command line, as in --level 3, or a function's arguments, as in {agents: 2}. "
        "To sweep one, put {grid_search: [2, 3]} in place of its value.",
        first=True,
    ),
    Setting(
        FOLDER,
        Nullable(Text(1000)),
        None,
        "The folder in which the script is started, if not the top of the package.",
    ),
    Setting(
        VARIABLES,
        Nullable(Text(40)),
        None,
        "The key of environment variables that you have stored, as rlweb run --env does.",
    ),
)
