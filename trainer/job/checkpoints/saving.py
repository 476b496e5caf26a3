"""A checkpoint: a zip of RLlib's own folder, with one more file for what RLlib leaves out."""

import io
import pickle
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from trainer import ray_internals
from trainer.algorithms import adapter_of
from trainer.job import inspection
from trainer.job.checkpoints import devices
from trainer.job.results import Progress
from trainer.report.events import Assignment
from trainer.report.foreign import MODULES, NORMALIZER
from trainer.user_code import CodeError

EXTRAS = "rlweb_state.pkl"
CONNECTORS = ("env_to_module_connector", "module_to_env_connector")


@dataclass(frozen=True)
class Extras:
    """Pickled as a plain dict, so that it outlives any renaming of these classes."""

    iteration: int
    progress: dict[str, Any]
    time_total: float
    counters: dict[str, Any]
    """The states of the Algorithm's lifetime sums. Its other metrics start afresh."""
    layers: dict[str, dict[str, list[int]]]
    connectors: dict[str, Any]
    learned: dict[str, dict[str, tuple[Any, Any]]]
    """By variable and module: the setting's value, and the variable's."""
    target_updates: dict[str, int]
    callbacks: dict[str, Any]
    kept: dict[str, Any] = field(default_factory=dict)
    """Of an external run: some of its clients' observations, and whether any gave a mask."""
    format: int = 1


def write(algorithm: Any, progress: Progress, parent: Path, kept: dict[str, Any]) -> Path:
    folder = parent / f"checkpoint-{algorithm.iteration:06d}"
    algorithm.save_to_path(folder)
    (folder / EXTRAS).write_bytes(pickle.dumps(asdict(_extras(algorithm, progress, kept))))
    with zipfile.ZipFile(archive := folder.with_suffix(".zip"), "w") as packed:
        for path in sorted(folder.rglob("*")):
            packed.write(path, path.relative_to(folder))
    return archive


@contextmanager
def opened(archive: bytes, start: Assignment | None = None) -> Iterator[tuple[Path, Extras]]:
    """`start` tells how far a checkpoint had come that rlweb did not write."""
    devices.load_tensors_onto_the_cpu()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(archive)) as packed:
        packed.extractall(folder)
        if EXTRAS in packed.namelist():
            yield Path(folder), Extras(**pickle.loads(packed.read(EXTRAS)))
        else:
            yield Path(folder), _extras_of_foreign(Path(folder), start)


def _extras_of_foreign(folder: Path, start: Assignment | None) -> Extras:
    """The Algorithm's own state is left unread: its metrics' classes change between releases."""
    progress = Progress(start.start_env_steps, start.start_wall_time) if start else Progress()
    filters = folder.glob(f"**/{CONNECTORS[0]}/{NORMALIZER}/state.pkl")
    trained = [path for path in filters if "eval_env_runner" not in path.parts]
    return Extras(
        iteration=(start and start.start_iteration) or 0,
        progress=asdict(progress),
        time_total=progress.wall_time,
        counters={},
        layers={
            path.parent.name: {
                name: list(each.shape)
                for name, each in pickle.loads(path.read_bytes()).items()
                if not name.endswith("_const")  # A buffer, and no parameter.
            }
            for path in folder.glob(f"{MODULES}/*/module_state.pkl")
        },
        connectors={CONNECTORS[0]: {NORMALIZER: pickle.loads(trained[0].read_bytes())}}
        if trained
        else {},
        learned={},
        target_updates={},
        callbacks={},
    )


def verify_network(name: str, module: Any, folder: Path) -> None:
    """For a foreign checkpoint: weights may well fit a network that computes something else."""
    if (folder / EXTRAS).exists():
        return
    saved = pickle.loads((folder / MODULES / name / "class_and_ctor_args.pkl").read_bytes())
    if not isinstance(module, saved["class"]):
        raise CodeError(f"{name} was a {saved['class'].__name__}, which the run's spec lacks.")
    defaults = vars(DefaultModelConfig())
    then = defaults | dict(saved["ctor_args_and_kwargs"][1].get("model_config") or {})
    now = defaults | dict(module.model_config)
    for key in (key for key in defaults if key.endswith("_activation") and now[key] != then[key]):
        raise CodeError(f"{key} of {name} was {then[key]}, and the run's spec gives {now[key]}.")


def callbacks_with_state(algorithm: Any) -> dict[str, Any]:
    """By class name, with a number, since a spec may name one class twice."""
    found: dict[str, Any] = {}
    for each in (each for each in algorithm.callbacks if hasattr(each, "get_state")):
        name = type(each).__name__
        found[f"{name} {sum(key.startswith(f'{name} ') for key in found)}"] = each
    return found


def learner_state(algorithm: Any) -> Mapping[str, str]:
    """Returns the learner's variables that RLlib does not save, each with its starting setting."""
    adapter = adapter_of(algorithm)
    return adapter.learner_state if adapter else {}


def _extras(algorithm: Any, progress: Progress, kept: dict[str, Any]) -> Extras:
    stats = algorithm.metrics.get_state()["stats"]
    learned, target_updates = inspection.answers(
        algorithm.learner_group.foreach_learner(partial(_of_learner, learner_state(algorithm)))
    )[0]
    return Extras(
        iteration=algorithm.iteration,
        progress=asdict(progress),
        time_total=ray_internals.time_total(algorithm),
        counters={key: each for key, each in stats.items() if "lifetime_sum" in each},
        layers=inspection.layers(algorithm),
        connectors=_connector_states(algorithm),
        learned=learned,
        target_updates=target_updates,
        callbacks={key: each.get_state() for key, each in callbacks_with_state(algorithm).items()},
        kept=kept,
    )


def _of_learner(
    variables: Mapping[str, str], learner: Any
) -> tuple[dict[str, Any], dict[str, int]]:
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


def _connector_states(algorithm: Any) -> dict[str, Any]:
    """The main process holds what the remote runners' states add up to."""
    if algorithm.env_runner:
        state = algorithm.env_runner.get_state(components=list(CONNECTORS))
        return {name: state[name] for name in CONNECTORS}
    pipelines = {name: getattr(algorithm, name) for name in CONNECTORS}
    return {name: each.get_state() for name, each in pipelines.items() if each}
