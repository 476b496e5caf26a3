"""What an adapter says about its algorithm. Nothing here imports RLlib until it is needed."""

from __future__ import annotations

import importlib
import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from gymnasium import Space
    from ray.rllib.algorithms import AlgorithmConfig

# Two threads that import different algorithms at once can deadlock in RLlib's circular imports.
_importing = threading.Lock()


@dataclass(frozen=True)
class Range:
    """The numbers that a setting takes."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    above: bool = False
    """Whether `low` itself is left out."""
    schedule: bool = False
    """Whether a schedule of such numbers will also do."""
    auto: bool = False
    """Whether the word `auto` will also do."""


@dataclass(frozen=True)
class OneOf:
    """The words that a setting takes."""

    options: tuple[str, ...]


@dataclass(frozen=True)
class AlwaysOn:
    """A switch that cannot be turned off."""

    reason: str


@dataclass(frozen=True)
class OnOffOrAuto:
    """A switch that also takes the word `auto`."""


Allowed = Range | OneOf | AlwaysOn | OnOffOrAuto
OldDict = Literal["settings", "policy network", "critic network"]

COUNT = Range(1, whole=True)
SHARE = Range(0, 1)
LEARNING_RATE = Range(0, above=True, schedule=True)

OLD_STACK = "Only RLlib's old API stack reads it."
NEEDS_CODE = "It takes Python code or objects, which a spec cannot hold."
FOR_RLLIBS_TESTS = "It is a switch for RLlib's own tests."

# Patterns for `Adapter.unread` that several algorithms share.
EPOCH_SETTINGS = ("num_epochs", "minibatch_size", "shuffle_batch_per_epoch")
ASYNC_SETTINGS = ("*env_runner_state_server*", "max_requests_in_flight_per_aggregator_actor")
FUSION_NETWORK = "fusionnet_*"
HEAD_INITIALIZERS = "head_fcnet_*_initializer*"
HEAD_LAYERNORM = "head_fcnet_use_layernorm"

# Names for `Adapter.first` that several algorithms share.
BATCH_SETTINGS = ("gamma", "train_batch_size_per_learner")
LOSS_SETTINGS = ("entropy_coeff", "vf_loss_coeff")
REPLAY_SETTINGS = (
    *("n_step", "target_network_update_freq", "num_steps_sampled_before_learning_starts"),
    *("replay_buffer_config.type", "replay_buffer_config.capacity"),
)


class SpecView(Protocol):
    """The part of `trainer.spec.model.Spec` that an adapter's checks may read."""

    def get(self, path: str) -> Any:
        """Returns the value that the spec gives, or None."""

    def effective(self, path: str) -> Any:
        """Returns the value that RLlib will use, or None if the algorithm does not read it."""

    def is_on(self, path: str) -> bool:
        """Returns whether a switch is on for all modules, or for any one."""

    @property
    def drops_oldest(self) -> bool:
        """Whether rlweb's learner queue takes the place of RLlib's."""

    @property
    def module_overrides(self) -> Mapping[str, Mapping[str, Any]]:
        """The training settings that differ by module, by module and name."""


class Refusal(NamedTuple):
    """An error at one setting, with the changes that would mend it. None removes a value."""

    path: str
    message: str
    fix: dict[str, Any] | None = None


class NoEffect(NamedTuple):
    """A warning for the settings whose names match any of the space-separated patterns."""

    patterns: str
    message: str


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """All that rlweb knows about one algorithm, beyond what RLlib's signatures say.

    A path is a setting's section and name, such as `training.lr`.
    """

    name: str
    """RLlib's name for it. Its config class is `ray.rllib.algorithms.<name>.<Name>Config`."""
    summary: str
    config_path: str = ""
    """The dotted name of its config class, where that does not follow from its name."""
    order: int = 100
    """Its place in lists of algorithms. Ties go by name."""

    # How it learns.
    actions: tuple[str, ...] = ("Box", "Discrete", "MultiDiscrete", "Dict", "Tuple")
    """The Gymnasium classes of the action spaces that it takes."""
    offline: bool = False
    """Whether it learns from a data set."""
    asynchronous: bool = False
    """Whether it learns in a thread, behind a queue."""
    off_policy: bool = False
    """Whether it learns from a replay buffer, and so from actions that it did not choose."""
    buffer_attribute: str = "local_replay_buffer"
    """Where the Algorithm keeps the replay buffer that it learns from."""
    several_agents: bool = True
    """Whether it can learn for several agents. One that is offline never can."""
    image_shape: tuple[int, int, int] | None = None
    """The one shape of image that its networks take, if they do not adapt to any."""
    needs_env_runner: str = ""
    """Why its policy cannot be exported or served, or learn from external simulators, if so."""
    masks: bool = False
    """Whether it can honour action masks: its actions and its loss come from the same logits."""
    lstm: bool = True
    """Whether it can train RLlib's LSTM."""
    action_critics: bool = False
    """Whether its critics take a continuous action, which must be bounded, as an input."""
    logs: str = ""
    """Space-separated patterns for the metrics of its own that its learner logs for each module."""
    own_metrics: str = ""
    """The same, for the metrics that the Algorithm itself logs."""
    learner_state: Mapping[str, str] = field(default_factory=dict)
    """The learner's variables that RLlib does not save, each with the setting it starts from."""

    # Its settings.
    first: tuple[str, ...] = ()
    """The `training` settings that the editor shows without being asked."""
    allowed: Mapping[str, Allowed] = field(default_factory=dict)
    """By path. Any other setting goes by its annotation, and a number is then 0 or more."""
    help: Mapping[str, str] = field(default_factory=dict)
    """By path, text that takes the place of RLlib's docstring."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """By path, values that take the place of RLlib's defaults."""
    required: Mapping[str, Any] = field(default_factory=dict)
    """By path, values that its config must be given, for settings that a spec cannot change."""
    derived_defaults: Mapping[str, str] = field(default_factory=dict)
    """By path, what to show for a default that depends on other settings. `{}` is RLlib's."""
    start: Mapping[str, Any] = field(default_factory=dict)
    """By path, values for a new draft, where RLlib's defaults would not run, or not well."""
    refused: Mapping[str, str] = field(default_factory=dict)
    """By path, why a spec may not hold the setting."""
    ignored: Mapping[str, str] = field(default_factory=dict)
    """By path, why the setting gets a warning and is not applied."""
    unread: tuple[str, ...] = ()
    """Patterns for the names of the settings that are ignored because it never reads them."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """By path, the config's attribute for an argument that it keeps under another name."""
    per_module: tuple[str, ...] = ()
    """The `training` settings that its loss and its optimizers read for each module."""
    not_per_module: Mapping[str, str] = field(default_factory=dict)
    """By name, why a setting cannot differ by module, where the usual reason would mislead."""

    # Its checks, for what RLlib would refuse late, unclearly or not at all.
    check_settings: Callable[[SpecView], Iterable[Refusal]] = _nothing
    check_actions: Callable[[SpecView, Sequence[Space[Any]]], Iterable[Refusal]] = _nothing
    """It is given each agent's action space."""
    without_effect: Callable[[SpecView], Iterable[NoEffect]] = _nothing
    """Yields the settings that another setting makes idle."""
    with_less_effect: Callable[[SpecView], Iterable[NoEffect]] = _nothing
    """Yields the settings that still do something in this spec, but less than their names say."""
    needs_own_learner: Mapping[str, str] = field(default_factory=dict)
    """By path, why the setting must stay off or 0 unless the spec names a Learner."""

    # For the converter of old configs.
    replaces: tuple[str, ...] = ()
    """The algorithms that RLlib once had, of which this is now the nearest."""
    recognised_by: frozenset[str] = frozenset()
    """The keys that together mark a dumped config as its own. The longest match wins."""
    old_keys: Mapping[str, str] = field(default_factory=dict)
    """Keys of its own on the old API stack, each with today's path."""
    old_dicts: Mapping[str, OldDict] = field(default_factory=dict)
    """Dicts of its own on the old API stack, by key, each with what it held."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Former names of its own settings, each with today's path."""

    @property
    def module(self) -> str:
        return self.config_path.rpartition(".")[0] or f"ray.rllib.algorithms.{self.name.lower()}"

    @property
    def config_class(self) -> str:
        return self.config_path.rpartition(".")[2] or f"{self.name}Config"

    @property
    def samples_each_batch(self) -> bool:
        """Whether it waits for its runners to sample a whole batch, and then learns from that."""
        return not (self.offline or self.asynchronous or self.off_policy)

    @property
    def steps_metric(self) -> str:
        """The metric that `env_steps` counts. An offline algorithm samples no steps."""
        trained = "learners/__all_modules__/num_module_steps_trained_lifetime"
        return trained if self.offline else "num_env_steps_sampled_lifetime"

    def new_config(self) -> AlgorithmConfig:
        with _importing:
            module = importlib.import_module(self.module)
        return getattr(module, self.config_class)()


def training(reason: str, names: str) -> dict[str, str]:
    """Returns one reason for each of the space-separated `training` settings, by path."""
    return {f"training.{name}": reason for name in names.split()}
