"""A spec's `external`, and what a run on external simulators cannot have."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gymnasium.spaces import Box

from trainer.envs import external_stub
from trainer.envs.spaces import from_data
from trainer.spec.fields.catalog import Setting, by_path, settings_of
from trainer.spec.fields.value_types import Nullable, Number
from trainer.spec.problems import Problems
from trainer.spec.spaces import Space

if TYPE_CHECKING:
    from trainer.spec.model import Spec

PORT, TIMEOUT = "external.port", "external.episode_timeout_s"
DEFAULT_TIMEOUT_S = 600
SETTINGS = by_path(
    Setting(
        "external.observation_space",
        Nullable(Space()),
        None,
        "With env set to external, what clients send: {type: Box, low: -1, high: 1, shape: "
        "[2]}. Also {type: Discrete, n: 2}, {type: MultiDiscrete, nvec: [3, 2]} and "
        "{type: Dict, spaces: {name: ...}}. A bound that is left out is infinite.",
        first=True,
    ),
    Setting(
        "external.action_space",
        Nullable(Space()),
        None,
        "What they get back, such as {type: Discrete, n: 2}.",
        first=True,
    ),
    Setting(
        PORT,
        Nullable(Number(1024, 65535, whole=True)),
        None,
        "Where the policy is served. By default a free one, which the run then keeps.",
    ),
    Setting(
        TIMEOUT,
        Number(0, above=True),
        DEFAULT_TIMEOUT_S,
        "An episode that has had no call for this long expires.",
    ),
)

_CLIENTS = "Clients step the simulator, so"
_UNFIT = {
    "environment.env_config": f"{_CLIENTS} nothing reads this.",
    "code.wrappers": f"{_CLIENTS} wrap it there.",
    "code.env_runner": f"{_CLIENTS} rlweb's own env runner reads what they send.",
    "code.evaluation": "A client evaluates, with training_enabled=False.",
    "env_runners.num_env_runners": f"{_CLIENTS} there are no env runners. Start more clients.",
    "env_runners.num_envs_per_env_runner": f"{_CLIENTS} they decide how many episodes run.",
    "env_runners.gym_env_vectorize_mode": f"{_CLIENTS} there is nothing to vectorise.",
    "env_runners.batch_mode": f"{_CLIENTS} a batch cannot wait for episodes to end.",
    "env_runners.add_default_connectors_to_env_to_module_pipeline": "The policy server needs them.",
    "env_runners.add_default_connectors_to_module_to_env_pipeline": "The policy server needs them.",
    "evaluation.evaluation_interval": "A client evaluates, with training_enabled=False.",
    "evaluation.evaluation_num_env_runners": "A client evaluates, with training_enabled=False.",
    "checkpoints.replays": f"{_CLIENTS} rlweb cannot record it.",
}


def check_external(spec: Spec, problems: Problems) -> None:
    if not spec.is_external:
        for path in (path for path in SETTINGS if spec.get(path)):
            problems.warn(path, f"Has no effect unless env is {external_stub.ID}.", {path: None})
        return
    for path in (f"external.{name}" for name in external_stub.SPACES):
        if not spec.get(path) and path not in problems.errors:
            problems.error(path, f"An external run needs this. Expected {Space.wanted}.")
    if spec.is_offline:
        problems.error("algorithm", f"{spec.algorithm} learns from a data set, not from clients.")
    if reason := spec.adapter.needs_env_runner:
        problems.error("algorithm", f"{reason} So it cannot serve external simulators.")
    if spec.adapter.action_critics and (described := spec.get("external.action_space")):
        actions = from_data(described)
        if isinstance(actions, Box) and not actions.is_bounded():
            message = f"{spec.algorithm} needs a low and a high for each action."
            problems.error("external.action_space", message)
    settings = settings_of(spec.algorithm)
    for path in (path for path in _UNFIT if path in spec.values):
        is_count = path.endswith("num_env_runners") or path not in settings
        if spec.get(path) if is_count else not settings[path].is_default(spec.get(path)):
            problems.error(path, _UNFIT[path], {path: None})
    if spec.code.named("callbacks"):
        message = f"{_CLIENTS} the hooks for episodes, samples and environments are not called."
        problems.warn("code.callbacks", message)
