"""A spec's `source`: the user's own script or function, which builds the config."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

SCRIPT = "source.script"
FUNCTION = "source.function"
ARGS = "source.args"
FOLDER = "source.folder"
VARIABLES = "source.variables"


class Source(BaseModel):
    """Names either a script or a function of the code package."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    script: str = ""
    """Its path from the top of the package."""
    function: str = ""
    """A dotted name. The function returns an AlgorithmConfig."""
    args: list[str] | dict[str, Any] = Field(default_factory=list)
    """A script's command line, or a function's keyword arguments."""
    folder: str = ""
    """The folder in which a script is started, from the top of the package."""
    variables: str = ""
    """The key of the environment variables that the server keeps for it."""


class BuiltConfig(BaseModel):
    """What a job found in a config that the user's code built, as plain data.

    The server runs none of that code, so this is all that it knows of the config.
    """

    model_config = ConfigDict(frozen=True)

    algorithm: str = Field(max_length=20)
    """The name of the adapter for the nearest of the Algorithm's base classes."""
    class_name: str = Field(max_length=200)
    values: dict[str, Any]
    """By path, the settings that differ from the adapter's defaults."""
    code: dict[str, str] = Field(default_factory=dict)
    """By path, the name of each class, function or object that the config holds."""
    modules: list[str] = Field(default_factory=list)
    """It is empty for a single agent."""
    search_spaces: list[str] = Field(default_factory=list)
    """The settings that the source leaves for Tune to draw, which an override has to set.

    A key of a dict follows its setting's path, as in `environment.env_config.size`.
    """
    is_old_stack: bool = False
