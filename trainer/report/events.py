"""What passes between a job and rlweb, as strict JSON.

NaN and infinity travel as the strings "NaN", "Infinity" and "-Infinity".
"""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from trainer.report.job_kinds import JobKind, JobOptions

MAX_INFO = 32
MAX_METRICS = 10_000
MAX_FILE_BYTES = 2**40
PART_BYTES = 8 * 2**20
"""Files travel in parts of at most this size, so that no process holds one whole."""
FILE_NAME = r"^[a-z0-9-]{1,100}\.(zip|onnx|webm|json)$"
BUNDLES_NAME = "rlweb bundles"
"""The name of a job's placement group, by which rlweb finds it on Ray."""

Count = Annotated[int, Field(ge=0, lt=2**63)]
_STORABLE = AfterValidator(lambda text: text.replace("\0", "\N{REPLACEMENT CHARACTER}"))
"""PostgreSQL refuses a NUL, and a job would send that event for ever."""
Text = Annotated[str, _STORABLE]
Name = Annotated[str, Field(min_length=1, max_length=500), _STORABLE]
Base64 = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")]
FileName = Annotated[str, Field(pattern=FILE_NAME)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
OptionsType = TypeVar("OptionsType", bound=JobOptions)


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class AgentRecord(Message):
    agent: Name
    module: Name
    total_return: float
    steps: Count
    joined: Count | None = None
    """The env step of its first observation. None for an agent that was only paid."""
    left: Count | None = None
    info: dict[Name, Finite] = Field(default_factory=dict, max_length=2 * MAX_INFO)
    """The numbers in its last info, and in the one that all agents share."""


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
    resources: dict[Name, Finite]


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
    steps_per_second: Finite
    frame: Base64
    """A PNG in base 64, or empty."""
    text: Text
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


class Serving(Message):
    """Where a policy is served, and how its clients fare. Sent when any of it changes."""

    kind: Literal["serving"] = "serving"
    url: Name
    port: Count
    example: Any
    """An observation that the server would take, as `spaces.example_of` gives it."""
    agents: list[Name] = Field(default_factory=list)
    """Some of those that the served module plays, if it plays several."""
    is_waiting: bool
    """No client has called lately."""
    open_episodes: Count
    ended_episodes: Count
    expired_episodes: Count
    refused: Count
    last_refusal: Text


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
    filling: dict[Name, tuple[Count, Count]] = Field(default_factory=dict)
    """For each mean whose window is not full: the episodes that it holds, and its size."""
    is_zero_sum: bool = False
    """The agents' returns cancel, so their sum says nothing of how well the run plays."""


class SentFile(Message):
    """Names a file that was uploaded before its event. It counts once both are stored."""

    name: FileName
    size: Count
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class CheckpointSaved(Message):
    """A checkpoint of the latest iteration."""

    kind: Literal["checkpoint"] = "checkpoint"
    file: SentFile
    was_asked_for: bool = False
    score: Finite | None = None
    """Of `checkpoints.best_metric`, if the spec has one."""


class BufferSaved(Message):
    """The replay buffer, as it was at the latest checkpoint."""

    kind: Literal["buffer"] = "buffer"
    file: SentFile


class Evaluated(Message):
    kind: Literal["evaluated"] = "evaluated"
    seed: Count
    episode: EpisodeRecord
    game: Annotated[str, Field(pattern=r"^[0-9a-f]{0,64}$")] = ""
    """A digest of all that was seen and done. Empty unless teams met, with no random module."""


class Exported(Message):
    kind: Literal["exported"] = "exported"
    file: SentFile
    description: dict[str, Any]
    observations: Count
    """How many ONNX Runtime was tried on."""
    differing: Count
    largest_difference: Finite


class Replayed(Message):
    kind: Literal["replayed"] = "replayed"
    seed: Count
    episode: EpisodeRecord
    trace: SentFile
    video: SentFile | None
    note: Text = ""
    """Why there is no video, or why it ends early."""


class Log(Message):
    kind: Literal["log"] = "log"
    text: Text


class Ended(Message):
    kind: Literal["ended"] = "ended"
    state: Literal["finished", "stopped", "failed"]
    reason: Text = ""
    traceback: Text = ""
    own_traceback: Text = ""
    """The part of it that passes through the code package."""
    may_retry: bool = False
    """A process or a node died, through no error of the config or the code."""


Event = (
    Started
    | Serving
    | Episodes
    | Iteration
    | CheckpointSaved
    | BufferSaved
    | Evaluated
    | Exported
    | Replayed
    | Log
    | Ended
    | AgentsSeen
    | Played
    | ModulesBuilt
)


class Body(Message):
    """What a route takes, in which an unknown field is an error.

    An event may have one, since a job may be of another version. An unknown kind is an error.
    """

    model_config = ConfigDict(extra="forbid")


class Batch(Body):
    """Events numbered `first`, `first + 1` and so on. A job's first event is number 1."""

    first: Annotated[int, Field(ge=1)]
    events: list[Annotated[Event, Field(discriminator="kind")]]


class Receipt(Message):
    stored: int
    """Every event up to this number is in the database."""
    commands: list[str]


class Completion(Body):
    """Says that all parts of this file have been sent."""

    file: SentFile


class UploadReceipt(Message):
    is_stored: bool
    """It is False if the parts did not make up the file. They are then to be sent again."""


class Claim(Body):
    """The job makes up its own token, so that a claim whose reply was lost can be sent again."""

    submission_id: str
    ticket: str
    token: Annotated[str, Field(min_length=32)]


class Registration(Body):
    """Of a run in someone's own script. Sent again with the same token, it makes no second run."""

    token: Annotated[str, Field(min_length=32)]
    name: Annotated[Name, Field(max_length=120)]
    algorithm: Name
    config: Text
    """As JSON, the way that Tune dumps one."""
    project: Text = ""


class FileRequest(Body):
    checkpoint: Count | None = None
    """One that the job borrows weights from. By default, the one that it starts from."""
    is_buffer: bool = False
    """Asks for the replay buffer that the job starts with, instead of a checkpoint."""
    offset: Annotated[int, Field(ge=0, le=MAX_FILE_BYTES)] = 0


class Endpoint(Message):
    key: str
    host: str
    port: int | None = None
    """The one that the run had before."""


class Assignment(Message):
    kind: JobKind = JobKind.TRAIN
    spec: dict[str, Any]
    seed: int
    bundles: list[dict[str, Any]]
    strategy: str
    datasets: dict[str, dict[str, Any]]
    start_iteration: int | None = None
    """Of the checkpoint that it is to fetch, if any."""
    start_env_steps: int = 0
    start_wall_time: float = 0.0
    buffer_size: int = 0
    """Bytes of the replay buffer that is kept with that checkpoint, if the job is to fetch it."""
    is_fork: bool = False
    """That checkpoint is another run's."""
    borrowed: dict[str, tuple[int, str]] = Field(default_factory=dict)
    """By module: the id of the checkpoint that its first weights are in, and its name there."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Those of its kind, such as how many episodes to evaluate."""
    endpoint: Endpoint | None = None
    """For a job that serves a policy."""

    def options_as(self, declared: type[OptionsType]) -> OptionsType:
        """Returns the options, as the class that the job's kind declares."""
        return declared.model_validate(self.options)
