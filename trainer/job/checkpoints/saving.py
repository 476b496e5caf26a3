"""A checkpoint: a zip of RLlib's own folder, with one more file for what RLlib leaves out."""

import pickle
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from ray import cloudpickle
from ray.rllib.algorithms import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.rl_module import RLModule
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.filter import RunningStat

from trainer import ray_internals
from trainer.algorithms import adapter_of_class
from trainer.job import inspection
from trainer.job.checkpoints import devices, package_name
from trainer.job.results import Progress
from trainer.report.calls import Assignment
from trainer.report.foreign import MODULES, NORMALIZER
from trainer.user_code import CodeError

EXTRAS = "rlweb_state.pkl"
CONNECTORS = ("env_to_module_connector", "module_to_env_connector")


@dataclass(frozen=True)
class Extras:
    """What RLlib's checkpoint leaves out. It is pickled as a dict, so it outlives a renaming."""

    iteration: int
    progress: dict[str, Any]
    time_total: float
    counters: dict[str, Any]
    """The states of the Algorithm's lifetime sums. Its other metrics start afresh."""
    layers: dict[str, dict[str, list[int]]]
    connectors: dict[str, Any]
    learned: dict[str, dict[str, tuple[Any, Any]]]
    """Each learnt variable, by module: the setting that it started from, and its value now."""
    target_updates: dict[str, int]
    callbacks: dict[str, Any]
    kept: dict[str, Any] = field(default_factory=dict)
    """Some observations of an external run's clients, and whether any client gave a mask."""
    format: int = 1


def write(
    algorithm: Algorithm,
    progress: Progress,
    parent: Path,
    kept: dict[str, Any],
    iteration: int | None = None,
) -> Path:
    """`iteration` is the run's, if its script has restored a checkpoint with another count."""
    iteration = iteration or algorithm.iteration
    folder = parent / f"checkpoint-{iteration:06d}"
    algorithm.save_to_path(folder)
    extras = _extras(algorithm, progress, kept, iteration)
    (folder / EXTRAS).write_bytes(cloudpickle.dumps(asdict(extras)))
    package_name.mark(folder)
    with zipfile.ZipFile(archive := folder.with_suffix(".zip"), "w") as packed:
        for path in sorted(folder.rglob("*")):
            packed.write(path, path.relative_to(folder))
    return archive


@contextmanager
def opened(archive: IO[bytes], start: Assignment | None = None) -> Iterator[tuple[Path, Extras]]:
    """`start` tells how far a checkpoint had come that rlweb did not write."""
    devices.load_tensors_onto_the_cpu()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive) as packed:
        packed.extractall(folder)
        if EXTRAS in packed.namelist():
            package_name.adopt(Path(folder))
            yield Path(folder), Extras(**pickle.loads(Path(folder, EXTRAS).read_bytes()))
        else:
            yield Path(folder), _extras_of_foreign(Path(folder), start)


def _extras_of_foreign(folder: Path, start: Assignment | None) -> Extras:
    """Returns what can be told of a checkpoint that rlweb did not write.

    The Algorithm's own state is left unread, since its metrics' classes change between releases.
    """
    progress = Progress(start.start_env_steps, start.start_wall_time) if start else Progress()
    filters = folder.glob(f"**/{CONNECTORS[0]}/{NORMALIZER}/state.pkl")
    trained = [path for path in filters if "eval_env_runner" not in path.parts]
    connectors = {}
    if trained:
        connectors[CONNECTORS[0]] = {NORMALIZER: pickle.loads(trained[0].read_bytes())}
    return Extras(
        iteration=(start and start.start_iteration) or 0,
        progress=asdict(progress),
        time_total=progress.wall_time,
        counters={},
        layers={
            path.parent.name: {
                name: list(weights.shape)
                for name, weights in pickle.loads(path.read_bytes()).items()
                if not name.endswith("_const")  # A buffer, and no parameter.
            }
            for path in folder.glob(f"{MODULES}/*/module_state.pkl")
        },
        connectors=connectors,
        learned={},
        target_updates={},
        callbacks={},
    )


def verify_network(name: str, module: RLModule, folder: Path) -> None:
    """Raises CodeError if a foreign checkpoint's module had another class or activation.

    Its weights may well fit a network that computes something else.
    """
    if (folder / EXTRAS).exists():
        return
    saved = pickle.loads((folder / MODULES / name / "class_and_ctor_args.pkl").read_bytes())
    if not isinstance(module, saved["class"]):
        raise CodeError(f"{name} was a {saved['class'].__name__}, which the run's spec lacks.")
    defaults = vars(DefaultModelConfig())
    then = defaults | dict(saved["ctor_args_and_kwargs"][1].get("model_config") or {})
    now = defaults | dict(module.model_config)
    for key in defaults:
        if key.endswith("_activation") and now[key] != then[key]:
            raise CodeError(
                f"{key} of {name} was {then[key]}, and the run's spec gives {now[key]}."
            )


def callbacks_with_state(algorithm: Algorithm) -> dict[str, RLlibCallback]:
    """Returns the callbacks that have a `get_state`, under keys such as `League 0`.

    The number is there because a spec may name one class twice.
    """
    callbacks = {}
    counts: Counter[str] = Counter()
    for callback in algorithm.callbacks:
        if hasattr(callback, "get_state"):
            name = type(callback).__name__
            callbacks[f"{name} {counts[name]}"] = callback
            counts[name] += 1
    return callbacks


def learner_state(algorithm: Algorithm) -> Mapping[str, str]:
    """Returns the learner's variables that RLlib does not save, each with its starting setting."""
    return adapter_of_class(type(algorithm)).learner_state


def _extras(
    algorithm: Algorithm, progress: Progress, kept: dict[str, Any], iteration: int
) -> Extras:
    stats = algorithm.metrics.get_state()["stats"]
    learned, target_updates = inspection.answers(
        algorithm.learner_group.foreach_learner(partial(_read_learner, learner_state(algorithm)))
    )[0]
    return Extras(
        iteration=iteration,
        progress=asdict(progress),
        time_total=ray_internals.time_total(algorithm),
        counters={key: state for key, state in stats.items() if "lifetime_sum" in state},
        layers=inspection.layers(algorithm),
        connectors=_with_learnt_filter(algorithm, _connector_states(algorithm)),
        learned=learned,
        target_updates=target_updates,
        callbacks={
            key: callback.get_state() for key, callback in callbacks_with_state(algorithm).items()
        },
        kept=kept,
    )


def _read_learner(
    variables: Mapping[str, str], learner: Learner
) -> tuple[dict[str, Any], dict[str, int]]:
    """Returns the `learned` and the `target_updates` of `Extras`."""
    learned = {
        variable: {
            module: (
                getattr(learner.config.get_config_for_module(module), setting),
                value.detach().cpu().numpy(),
            )
            for module, value in getattr(learner, variable, {}).items()
        }
        for variable, setting in variables.items()
    }
    return learned, dict(ray_internals.target_updates(learner))


def _with_learnt_filter(algorithm: Algorithm, states: dict[str, Any]) -> dict[str, Any]:
    """Returns the states, with a remote runner's MeanStdFilter if the main process's is blank.

    In a config of the user's own, RLlib never merges one that follows another connector.
    """
    filters = states.get(CONNECTORS[0], {}).get(NORMALIZER, {})
    parts = [part for agent in filters.values() for part in agent["running_stats"]]
    if parts and not any(RunningStat.from_state(part).n for part in parts):
        runners = algorithm.env_runner_group
        for state in runners.foreach_env_runner(_to_module_state, local_env_runner=False)[:1]:
            states[CONNECTORS[0]][NORMALIZER] = state[NORMALIZER]
    return states


def _to_module_state(runner: EnvRunner) -> dict[str, Any]:
    return runner.get_state(components=[CONNECTORS[0]])[CONNECTORS[0]]


def _connector_states(algorithm: Algorithm) -> dict[str, Any]:
    """Returns the states in the main process, which are the sum of the remote runners'."""
    if algorithm.env_runner:
        state = algorithm.env_runner.get_state(components=list(CONNECTORS))
        # An env runner of the user's own need not have connectors.
        return {name: state[name] for name in CONNECTORS if name in state}
    pipelines = {name: getattr(algorithm, name) for name in CONNECTORS}
    return {name: pipeline.get_state() for name, pipeline in pipelines.items() if pipeline}
