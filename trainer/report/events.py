"""What a job reports to rlweb, as strict JSON. `calls` has the requests that carry it.

NaN and infinity travel as the strings "NaN", "Infinity" and "-Infinity".
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

MAX_INFO = 32
MAX_METRICS = 10_000
MAX_BINS = 512
MAX_HISTOGRAM_VALUES = 100
"""A series of at most this many numbers is also kept as it is."""
MAX_FILE_BYTES = 2**40
MAX_DATA_SET_BYTES = 200 * 10**6
"""The limit on a recorded data set's rows, which the job that records them holds in memory."""
PART_BYTES = 8 * 2**20
"""Files travel in parts of at most this size, so that no process holds one whole."""
FILE_NAME = r"^[a-z0-9-]{1,100}\.(zip|onnx|webm|json|parquet|bin)$"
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
Amount = Annotated[float, Field(ge=0, le=1e15, allow_inf_nan=False)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class AgentRecord(Message):
    agent: Name
    module: Name
    total_return: float
    steps: Count
    joined: Count | None = None
    """The env step of its first observation. It is None for an agent that only got rewards."""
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
    """One of a job's Ray actors, with the node and the bundle that it reports being in."""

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


class FastPath(Message):
    """Which parts of the fast path the job uses. It is sent again if one steps aside later."""

    kind: Literal["fast_path"] = "fast_path"
    used: list[Name]
    not_used: dict[Name, Text]
    """For each other part, the reason as a sentence."""


class Changed(Message):
    """Answers a `Change`: from when it holds, or why the job cannot make it."""

    kind: Literal["changed"] = "changed"
    change: Count
    iteration: Count
    """The first iteration with the new value."""
    env_steps: Count
    """The run's env steps before that iteration."""
    refusal: Text = ""
    note: Text = ""
    """What the change does not reach, if anything."""
    config: dict[str, Any] = Field(default_factory=dict)
    """As in `Started`, if it has changed."""


class ActorUsage(Message):
    """What one of a job's processes has used. The figures are None until it has been read twice."""

    role: Name
    node: Text = ""
    is_up: bool = True
    restarts: Count = 0
    seconds: Amount = 0
    """How long it has been followed. `spent`, `cpus` and `gpus` are over all of that."""
    spent: dict[Name, Amount] = Field(default_factory=dict)
    """The seconds of each activity."""
    cpus: Amount | None = None
    cpus_now: Amount | None = None
    starved: Amount | None = None
    """The share of the time in which it could have run, and had no core."""
    memory_mb: Amount | None = None
    peak_memory_mb: Amount | None = None
    gpus: Amount | None = None
    gpus_now: Amount | None = None
    gpu_memory_mb: Amount | None = None
    is_gpu_shared: bool = False
    """The GPU figures are those of a whole card, which other processes use too."""


class Usage(Message):
    """Where the job's time has gone so far, with the main process first. It replaces the last."""

    kind: Literal["usage"] = "usage"
    actors: list[ActorUsage] = Field(min_length=1)
    is_asynchronous: bool = False
    """Env runners and learners work at the same time."""


class ScriptStarted(Message):
    kind: Literal["script"] = "script"


class AlgorithmBuilt(Message):
    """A function that Tune runs as a trial has begun to train an Algorithm."""

    kind: Literal["built"] = "built"
    built: dict[str, Any]
    """Its config, as a `BuiltConfig`."""


class AgentsSeen(Message):
    """The environment is built. The list is empty if its spaces cannot be written as JSON."""

    kind: Literal["agents"] = "agents"
    agents: list[dict[str, Any]]


class SourceRead(Message):
    """What a spec's `source` builds, without the spec's overrides."""

    kind: Literal["source"] = "source"
    built: dict[str, Any]
    """The config, as a `BuiltConfig`."""
    demand: dict[str, Any]
    agents: list[dict[str, Any]]
    """As in `AgentsSeen`. It is also empty if the environment could not be built."""
    figures: list[dict[str, Any]] = Field(default_factory=list)
    """As in `Played`. It is empty if the environment could not be played."""


class Played(Message):
    """A check has played the environment with random actions."""

    kind: Literal["played"] = "played"
    steps: Count
    episodes: Count
    steps_per_second: Finite
    frame: Base64
    """A rendered frame as a PNG in base 64. It is empty if the environment draws none."""
    text: Text
    """The frame of an environment that renders as text."""
    warnings: list[str]
    figures: list[dict[str, Any]] = Field(default_factory=list)
    """Each agent's rewards and the size of its observations, as `AgentFigures`."""


class BuiltModule(Message):
    module: Name
    network: Name
    observation_space: str
    parameters: Count
    """The number of parameters that inference uses."""


class ModulesBuilt(Message):
    """A check has built the modules, and they have acted."""

    kind: Literal["modules"] = "modules"
    modules: list[BuiltModule]


class ProbesBegun(Message):
    """A setup test has built the modules that it is going to train."""

    kind: Literal["probes"] = "probes"
    modules: list[Name]
    notes: list[Text]
    """A sentence for each part of the setup that the probes leave out."""


ProbeOutcome = Literal["passed", "failed", "unclear", "skipped"]


class Probed(Message):
    """How one module has done on one probe environment."""

    kind: Literal["probed"] = "probed"
    probe: Name
    module: Name
    outcome: ProbeOutcome
    text: Text
    env_steps: Count
    seconds: Finite
    """The time that the probe took, for all modules together. So are the `env_steps`."""


class Serving(Message):
    """A served policy's address and its counts of episodes. It is sent whenever they change."""

    kind: Literal["serving"] = "serving"
    url: Name
    port: Count
    example: Any
    """An observation that the server would take, as `spaces.example_of` gives it."""
    agents: list[Name] = Field(default_factory=list)
    """The first few agents that the served module plays, if it plays several."""
    is_waiting: bool
    """No client has called lately."""
    open_episodes: Count
    ended_episodes: Count
    expired_episodes: Count
    refused: Count
    last_refusal: Text


class Episodes(Message):
    """Finished episodes. They are sent before the `Iteration` in which they ended."""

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
    """The value of `checkpoints.best_metric`, if the spec has one."""


class BufferSaved(Message):
    """The replay buffer, as it was at the latest checkpoint."""

    kind: Literal["buffer"] = "buffer"
    file: SentFile


class Evaluated(Message):
    kind: Literal["evaluated"] = "evaluated"
    seed: Count
    episode: EpisodeRecord
    game: Annotated[str, Field(pattern=r"^[0-9a-f]{0,64}$")] = ""
    """A digest of all observations and actions, for a game of teams with no random module."""


class Exported(Message):
    kind: Literal["exported"] = "exported"
    file: SentFile
    description: dict[str, Any]
    observations: Count
    """The number of observations on which ONNX Runtime was compared with torch."""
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


class DataSetRecorded(Message):
    kind: Literal["dataset"] = "dataset"
    file: SentFile
    columns: list[Name]
    steps: Count
    episodes: Count
    """With several agents, each one's part in an episode counts as one."""
    return_mean: Finite | None
    observations: Text
    """The outline of their space, as `spaces.outline_of` gives it. So is `actions`."""
    actions: Text
    packed: list[Name]
    """The columns for RLlib's `input_compress_columns`."""
    note: Text = ""
    """Why it has fewer episodes than were asked for."""


class Histogram(Message):
    """A series, summed up. One that RLlib has reduced to percentiles has nothing else."""

    edges: list[Finite] = Field(default_factory=list, max_length=MAX_BINS + 1)
    counts: list[Finite] = Field(default_factory=list)
    percentiles: list[tuple[Finite, Finite]] = Field(default_factory=list, max_length=1001)
    """Pairs of a rank from 0 to 100 and its value."""
    mean: Finite | None = None
    not_finite: Count = 0
    """The number of NaNs and infinities, which are left out of all else."""
    values: list[Finite] = Field(default_factory=list, max_length=MAX_HISTOGRAM_VALUES)

    @model_validator(mode="after")
    def _check_bins(self) -> "Histogram":
        if len(self.edges) != (len(self.counts) + 1 if self.counts else 0):
            raise ValueError("There must be one more edge than there are counts.")
        return self


class Named(Message):
    """Says under which name, and when, something was logged."""

    name: Name
    iteration: Count
    env_steps: Count


class LoggedHistogram(Named):
    histogram: Histogram


class HistogramsLogged(Message):
    kind: Literal["histograms"] = "histograms"
    histograms: list[LoggedHistogram]


MediaType = Literal["image/png", "image/jpeg", "image/gif", "video/webm", "video/mp4", "text/plain"]


class PackedItem(Named):
    content_type: MediaType
    size: Count


class MediaSaved(Message):
    """Images, videos and texts. Their bytes lie in the file, one item's after another's."""

    kind: Literal["media"] = "media"
    file: SentFile
    items: list[PackedItem]


class MediaRefused(Named):
    """Something was logged that cannot be stored."""

    kind: Literal["not_stored"] = "not_stored"
    reason: Text

    def describe(self) -> str:
        """Returns a line for the job's log."""
        return f"rlweb did not store {self.name} at iteration {self.iteration:,}. {self.reason}"


class Log(Message):
    kind: Literal["log"] = "log"
    text: Text


class Ended(Message):
    kind: Literal["ended"] = "ended"
    state: Literal["finished", "stopped", "failed"]
    reason: Text = ""
    traceback: Text = ""
    own_traceback: Text = ""
    """The part of the traceback that lies in the user's code package."""
    may_retry: bool = False
    """A process or a node died, through no error of the config or the code."""


Event = (
    Started
    | FastPath
    | Changed
    | Usage
    | ScriptStarted
    | AlgorithmBuilt
    | Serving
    | Episodes
    | Iteration
    | CheckpointSaved
    | BufferSaved
    | Evaluated
    | Exported
    | Replayed
    | DataSetRecorded
    | HistogramsLogged
    | MediaSaved
    | MediaRefused
    | Log
    | Ended
    | AgentsSeen
    | SourceRead
    | Played
    | ModulesBuilt
    | ProbesBegun
    | Probed
)
