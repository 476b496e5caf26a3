"""What passes between a job and rlweb, as strict JSON.

NaN and infinity travel as the strings "NaN", "Infinity" and "-Infinity".
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=0, lt=2**63)]
Name = Annotated[str, Field(min_length=1, max_length=500)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class AgentRecord(Message):
    agent: Name
    module: Name
    total_return: float
    steps: Count


class EpisodeRecord(Message):
    env_steps: Count
    """The run's env steps when the episode ended, to within its iteration."""
    length: Count
    total_return: float
    evaluation: bool
    truncated: bool
    agents: list[AgentRecord]


class Actor(Message):
    """Where one of a job's actors says that it is."""

    role: Name
    node: Name
    bundle: Count | None
    resources: dict[Name, Annotated[float, Field(allow_inf_nan=False)]]


class Started(Message):
    """The bundles are reserved and the Algorithm is built."""

    kind: Literal["started"] = "started"
    nodes: list[Name]
    """The node that holds each bundle."""
    actors: list[Actor]
    versions: dict[str, str]
    config: dict[str, Any]
    """Every setting that the Algorithm reads, by section."""
    layers: dict[Name, dict[Name, list[Count]]]


class AgentsSeen(Message):
    """The environment has been built. Empty if its spaces cannot be told in plain data."""

    kind: Literal["agents"] = "agents"
    agents: list[dict[str, Any]]


class Played(Message):
    """A check has played the environment with random actions."""

    kind: Literal["played"] = "played"
    steps: Count
    episodes: Count
    steps_per_second: Annotated[float, Field(allow_inf_nan=False)]
    frame: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")]
    """A PNG in base 64, or empty."""
    text: str
    """For an environment that draws itself in characters."""
    warnings: list[str]


class BuiltModule(Message):
    module: Name
    network: Name
    observation_space: str
    parameters: Count
    """Those that it needs to act."""


class ModulesBuilt(Message):
    """A check has built the modules, and they have acted."""

    kind: Literal["modules"] = "modules"
    modules: list[BuiltModule]


class Waiting(Message):
    kind: Literal["waiting"] = "waiting"
    reason: str


class Episodes(Message):
    """Sent before the iteration in which they ended."""

    kind: Literal["episodes"] = "episodes"
    iteration: Count
    episodes: list[EpisodeRecord]


class Iteration(Message):
    kind: Literal["iteration"] = "iteration"
    iteration: Count
    env_steps: Count
    wall_time: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    metrics: dict[Name, float]


class CheckpointSaved(Message):
    kind: Literal["checkpoint"] = "checkpoint"
    iteration: Count
    env_steps: Count
    folder: Annotated[str, Field(pattern=r"^[\w-]{1,100}$")]
    size: Count


class Log(Message):
    kind: Literal["log"] = "log"
    text: str


class Ended(Message):
    kind: Literal["ended"] = "ended"
    state: Literal["finished", "stopped", "failed"]
    reason: str = ""
    traceback: str = ""
    own_traceback: str = ""
    """The part of it that passes through the code package."""


Event = (
    Started
    | Waiting
    | Episodes
    | Iteration
    | CheckpointSaved
    | Log
    | Ended
    | AgentsSeen
    | Played
    | ModulesBuilt
)


class Batch(Message):
    """Events numbered `first`, `first + 1` and so on. A job's first event is number 1."""

    first: Annotated[int, Field(ge=1)]
    events: list[Annotated[Event, Field(discriminator="kind")]]


class Receipt(Message):
    stored: int
    """Every event up to this number is in the database."""
    commands: list[str]


class Claim(Message):
    """The job makes up its own token, so that a claim whose reply was lost can be sent again."""

    submission_id: str
    ticket: str
    token: Annotated[str, Field(min_length=32)]


class Assignment(Message):
    kind: str = "train"
    spec: dict[str, Any]
    seed: int
    bundles: list[dict[str, Any]]
    strategy: str
    datasets: dict[str, dict[str, Any]]
    checkpoint_folder: str
