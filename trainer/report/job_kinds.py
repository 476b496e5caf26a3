"""Declares each kind of job: its options, the function that drives it, and how it is treated."""

from dataclasses import dataclass
from enum import Enum

from pydantic import BaseModel, ConfigDict


class JobOptions(BaseModel):
    """What a job is told beside its spec. A kind that needs nothing more uses this class itself."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class ProjectOptions(JobOptions):
    project: int = 0
    """The project of a job that has no run. 0 is none."""


class PlayOptions(JobOptions):
    episodes: int
    seed: int
    """The seed of the first episode. Each next episode takes the next seed."""
    explore: bool
    opponent: str = ""
    """In self-play, the one module to play against. It is empty for the whole pool."""


class RecordingOptions(PlayOptions):
    modules: dict[str, str] = {}
    """For an agent's name or a pattern of names, the module that plays in the mapping's place."""
    shows_trained: bool = False
    """A seed whose episode has no trained module is passed over."""


class DataSetOptions(PlayOptions):
    name: str
    module: str
    """The module whose steps are kept."""


class ModuleOptions(JobOptions):
    module: str


@dataclass(frozen=True)
class Declaration:
    title: str
    """What pages call a job of this kind."""
    driver: str
    """The function that runs it on the cluster. It is named, as the server never imports a job."""
    options: type[JobOptions] = JobOptions
    uses_checkpoint: bool = False
    """It is started from a checkpoint's page, and listed there."""
    keeps_checkpoint: bool = False
    """Its result belongs to its checkpoint, which retention therefore never removes."""
    runs_once_env_is_built: bool = True
    """Otherwise it is `starting` until it has built its Algorithm or opened its port."""
    joins_ray: bool = True
    """Whether its driver connects to Ray. A script connects by itself."""


class JobKind(str, Enum):
    """All kinds share one queue. The value is what the database and REST hold."""

    declaration: Declaration

    TRAIN = (
        "train",
        Declaration("Training", "trainer.job.driver.training:train", runs_once_env_is_built=False),
    )
    CHECK = "check", Declaration("Check", "trainer.job.driver.small_jobs:check", ProjectOptions)
    READ = "read", Declaration("Reading", "trainer.job.driver.small_jobs:read", ProjectOptions)
    PROBE = (
        "probe",
        Declaration("Setup test", "trainer.job.driver.small_jobs:probe", ProjectOptions),
    )
    EVALUATE = (
        "evaluate",
        Declaration(
            "Evaluation",
            "trainer.job.driver.small_jobs:evaluate",
            PlayOptions,
            uses_checkpoint=True,
            keeps_checkpoint=True,
        ),
    )
    EXPORT = (
        "export",
        Declaration(
            "Export",
            "trainer.job.driver.small_jobs:export",
            ModuleOptions,
            uses_checkpoint=True,
            keeps_checkpoint=True,
        ),
    )
    REPLAY = (
        "replay",
        Declaration(
            "Recording",
            "trainer.job.driver.small_jobs:replay",
            RecordingOptions,
            uses_checkpoint=True,
        ),
    )
    DATASET = (
        "dataset",
        Declaration(
            "Data set",
            "trainer.job.driver.small_jobs:record_data_set",
            DataSetOptions,
            uses_checkpoint=True,
        ),
    )
    SERVE = (
        "serve",
        Declaration(
            "Serving",
            "trainer.job.driver.server_monitor:serve",
            ModuleOptions,
            uses_checkpoint=True,
            runs_once_env_is_built=False,
        ),
    )

    SCRIPT = (
        "script",
        Declaration("Script", "trainer.scripts.driver:run", ProjectOptions, joins_ray=False),
    )

    def __new__(cls, value: str, *declaration: Declaration) -> "JobKind":
        kind = str.__new__(cls, value)
        kind._value_ = value
        (kind.declaration,) = declaration
        return kind

    def __str__(self) -> str:
        return self.value
