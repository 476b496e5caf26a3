"""The bodies of a job's requests to rlweb, and the replies to them."""

import json
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field

from trainer.report.events import (
    MAX_FILE_BYTES,
    Changed,
    Count,
    Event,
    Finite,
    Message,
    Name,
    SentFile,
    Text,
)
from trainer.report.job_kinds import JobKind, JobOptions

OptionsType = TypeVar("OptionsType", bound=JobOptions)


class Body(Message):
    """The body of a request, in which an unknown field is an error.

    An event may have unknown fields, since a job may be of another version, but no unknown kind.
    """

    model_config = ConfigDict(extra="forbid")


class Batch(Body):
    """Events numbered `first`, `first + 1` and so on. A job's first event is number 1."""

    first: Annotated[int, Field(ge=1)]
    events: list[Annotated[Event, Field(discriminator="kind")]]


class Change(Message):
    """A new value for a setting or a stop condition. Each receipt has it until it is answered."""

    id: int
    path: str
    module: str
    value: Any

    def describe(self, answer: Changed) -> str:
        """Returns a line for the job's log."""
        what = f"{self.path} of {self.module}" if self.module else self.path
        if answer.refusal:
            return f"{what} cannot change. {answer.refusal}"
        value = json.dumps(self.value)
        return f"From iteration {answer.iteration}, {what} is {value}. {answer.note}".strip()


class Receipt(Message):
    stored: int
    """Every event up to this number is in the database."""
    commands: list[str]
    changes: list[Change] = Field(default_factory=list)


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


class RunHeader(Body):
    """Describes the run of a script that rlweb did not launch."""

    name: Annotated[Name, Field(max_length=120)]
    algorithm: Name
    config: Text
    """The AlgorithmConfig as JSON, in the form of Tune's params.json."""
    project: Text = ""
    key: Annotated[str, Field(pattern=r"^([0-9a-f]{32})?$")] = ""
    """Names the run in every copy of its folder. It is no credential."""
    began_at: Finite = 0
    """In seconds since 1970, or 0 for now."""


class Registration(RunHeader):
    """Makes that run. A repeat with the same key, or else the same token, makes no second one."""

    token: Annotated[str, Field(min_length=32)]


class Registered(Message):
    run: int
    stored: int = 0
    """As in a `Receipt`."""


class AlgorithmRequest(Body):
    """A script asks for a run. Sent again with the same token, it makes no second one."""

    token: Annotated[str, Field(min_length=32)]
    built: dict[str, Any]
    """The Algorithm's config, as a `BuiltConfig`."""
    demand: dict[str, Any]
    process: Name
    """Names the process that builds it. The Algorithms of one process take turns at its CPU."""


class FileRequest(Body):
    """Asks for a file that the job starts from, from `offset` on."""

    checkpoint: Count | None = None
    """The id of a checkpoint to take a module's weights from. None is the job's own start."""
    is_buffer: bool = False
    """Asks for the replay buffer that the job starts with, instead of a checkpoint."""
    dataset: Name | None = None
    """Asks for a recorded data set that the job's spec names, instead of a checkpoint."""
    offset: Annotated[int, Field(ge=0, le=MAX_FILE_BYTES)] = 0


class Endpoint(Message):
    key: str
    host: str
    port: int | None = None
    """The port that the run had before, if any."""


class Assignment(Message):
    """All that a job needs to know. It is the reply to its `Claim`."""

    kind: JobKind = JobKind.TRAIN
    spec: dict[str, Any]
    built: dict[str, Any] = Field(default_factory=dict)
    """What the spec's `source` is known to build, as a `BuiltConfig`. Empty if it has none."""
    seed: int
    bundles: list[dict[str, Any]]
    strategy: str
    datasets: dict[str, dict[str, Any]]
    start_iteration: int | None = None
    """The iteration of the checkpoint that the job starts from, if any."""
    start_env_steps: int = 0
    start_wall_time: float = 0.0
    buffer_size: int = 0
    """The size in bytes of the replay buffer that the job is to download, or 0."""
    is_fork: bool = False
    """The checkpoint that the job starts from belongs to another run."""
    borrowed: dict[str, tuple[int, str]] = Field(default_factory=dict)
    """By module: the id of the checkpoint that its first weights are in, and its name there."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The options of the job's kind, such as how many episodes to evaluate."""
    endpoint: Endpoint | None = None
    """Where to listen, for a job that serves a policy."""
    variables: dict[str, str] = Field(default_factory=dict, repr=False)
    """The values of the spec's `source.variables`. Any of them may be a secret."""

    def options_as(self, declared: type[OptionsType]) -> OptionsType:
        """Returns the options, as the class that the job's kind declares."""
        return declared.model_validate(self.options)
