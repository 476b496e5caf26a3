"""What a run needs of the cluster: the bundles that RLlib asks for, labelled by role."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from trainer.algorithms import adapter_of_class
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.fields.catalog import EVALUATION, settings_of
from trainer.spec.model import Spec
from trainer.spec.paths import spec_from
from trainer.spec.problems import Problems

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm, AlgorithmConfig

RESOURCES = re.compile(
    r"\.(num_\w*(runner|learner|process)|custom_resources|placement|map_batches"
    r"|evaluation_num_env_runners|\w*evaluation_interval)"
)
"""Matches the paths of the settings that decide a run's bundles."""
POLICY_SERVER = "policy server"
"""The role of an external run's last bundle. It answers clients while the learner works."""


@dataclass(frozen=True)
class Bundle:
    role: str
    resources: dict[str, float]

    @property
    def kind(self) -> str:
        """The role, less its number."""
        return self.role.rstrip("0123456789 ")


@dataclass(frozen=True)
class Demand:
    bundles: tuple[Bundle, ...] = ()
    strategy: str = "PACK"
    outside: tuple[Bundle, ...] = ()
    """What Ray Data must find free outside the placement group, or it waits in silence."""

    @property
    def everything(self) -> tuple[Bundle, ...]:
        return self.bundles + self.outside

    def to_data(self) -> dict[str, Any]:
        return {
            "bundles": [asdict(bundle) for bundle in self.bundles],
            "strategy": self.strategy,
            "outside": [asdict(bundle) for bundle in self.outside],
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Demand:
        bundles, outside = (tuple(Bundle(**b) for b in data[key]) for key in ("bundles", "outside"))
        return cls(bundles, data["strategy"], outside)


_SETTINGS = {
    "main process": ("resources.num_cpus_for_main_process", "learners.num_gpus_per_learner"),
    "env runner": ("env_runners.num_cpus_per_env_runner", "env_runners.num_gpus_per_env_runner"),
    "evaluation runner": ("evaluation.evaluation_config", "evaluation.evaluation_config"),
    "offline evaluation runner": (
        "evaluation.num_cpus_per_offline_eval_runner",
        "evaluation.num_gpus_per_offline_eval_runner",
    ),
    "learner": ("learners.num_cpus_per_learner", "learners.num_gpus_per_learner"),
}
"""The settings that give each kind of bundle its CPUs and its GPUs."""


def demand_of(spec: Spec) -> Demand:
    """Returns the resources that the spec asks for, even if the rest of it is invalid."""
    from ray.rllib.algorithms import Algorithm

    if spec.built:
        spec = _resources_in(spec)
    config = algorithm_config(spec).experimental(_validate_config=False)
    demand = demand_of_config(config, config.algo_class or Algorithm)
    server = (Bundle(POLICY_SERVER, {"CPU": 1.0}),) if spec.is_external else ()
    return replace(demand, bundles=demand.bundles + server)


def _resources_in(spec: Spec) -> Spec:
    """Returns a spec with no source, of only the values that decide the bundles.

    RLlib may not take the other values that a source builds without the code behind them.
    """
    values = {
        path: value
        for path, value in spec.values.items()
        if RESOURCES.search(path) and path in settings_of(spec.algorithm)
    }
    evaluation = (spec.get(EVALUATION) or {}).items()
    values[EVALUATION] = {name: value for name, value in evaluation if "_per_env_runner" in name}
    return Spec(spec_from({"algorithm": spec.algorithm, **values}))


def demand_of_config(config: AlgorithmConfig, algorithm_class: type[Algorithm]) -> Demand:
    request = _named_by_its_config(algorithm_class).default_resource_request(config)
    # RLlib removes an empty main bundle, and then aims each runner one bundle too far.
    amounts = [{}, *request.bundles] if request.head_bundle_is_empty else request.bundles
    counts = {
        "env runner": config.num_env_runners,
        "evaluation runner": config.evaluation_num_env_runners,
        "offline evaluation runner": config.num_offline_eval_runners,
        "learner": config.num_learners,
        "aggregator": 0 if config.num_learners else config.num_aggregator_actors_per_learner,
    }
    roles = ["main process"]
    roles += [f"{kind} {index + 1}" for kind, count in counts.items() for index in range(count)]
    if len(roles) != len(amounts):  # An Algorithm of the user's own may ask for others.
        roles = [roles[0], *(f"actor {number}" for number in range(1, len(amounts)))]
    bundles = tuple(Bundle(*pair) for pair in zip(roles, amounts, strict=True))
    outside = _for_ray_data(config) if adapter_of_class(algorithm_class).offline else ()
    return Demand(bundles, config.placement_strategy, outside)


def _named_by_its_config(algorithm_class: type[Algorithm]) -> type[Algorithm]:
    """Returns the class, or a subclass if its default config names no Algorithm.

    RLlib validates that config to compute the bundles, and fails if it names none.
    """
    default = algorithm_class.get_default_config()
    if default.algo_class:
        return algorithm_class
    default.algo_class = algorithm_class
    members = {"get_default_config": staticmethod(lambda: default)}
    return type(algorithm_class.__name__, (algorithm_class,), members)


def to_play(spec: Spec, training: Demand, role: str) -> Demand:
    """Returns what a small job needs: an env runner's custom resources, which are a simulator's.

    It takes no CPU, so that it waits for no run. Its modules act on the CPU, so it takes a GPU only
    if `evaluation_config` asks for one, as it must for a simulator that runs there.
    """
    players = [
        bundle for bundle in training.bundles if bundle.kind in ("main process", "env runner")
    ]
    held = players[-1].resources if players else {}
    needs = {name: amount for name, amount in held.items() if name not in ("CPU", "GPU")}
    if gpus := (spec.get(EVALUATION) or {}).get("num_gpus_per_env_runner"):
        needs["GPU"] = float(gpus)
    return Demand((Bundle(role, needs),) if needs else ())


def _for_ray_data(config: AlgorithmConfig) -> tuple[Bundle, ...]:
    """Returns Ray Data's bundles.

    One has a CPU for the tasks that read, and the others are for the actors that prepare batches.
    """
    pools = 1 + bool(config.offline_evaluation_interval or config.num_offline_eval_runners)
    actors = pools * (config.map_batches_kwargs.get("concurrency") or max(2, config.num_learners))
    cpus = float(config.map_batches_kwargs.get("num_cpus", 1))
    mappers = [Bundle(f"data mapper {n + 1}", {"CPU": cpus}) for n in range(actors if cpus else 0)]
    return (*mappers, Bundle("data reader", {"CPU": 1.0}))


def check_bundles(spec: Spec, demand: Demand, problems: Problems) -> None:
    overrides = spec.get(EVALUATION) or {}
    for kind, resources in {bundle.kind: bundle.resources for bundle in demand.bundles}.items():
        inherited = kind == "evaluation runner" and not any("_per_env_" in k for k in overrides)
        cpus, gpus = _SETTINGS.get("env runner" if inherited else kind, ("", ""))
        if not resources:
            message = f"This leaves the {kind}'s bundle empty, which Ray cannot place."
            fix = None if cpus.endswith("_config") else {cpus: 1}
            problems.error(cpus, f"{message} Give it a CPU.", fix)
        if resources.get("GPU", 0) > 1 and not resources["GPU"].is_integer():
            problems.error(gpus, "Ray gives out a part of one GPU, or whole GPUs.")
    share = spec.effective("learners.num_gpus_per_learner")
    if 0 < share < 1 < spec.effective("learners.num_learners"):
        message = "Ray may put two learners on one card, and NCCL then refuses to join them."
        problems.warn("learners.num_gpus_per_learner", message)
