"""The resource bundles of a run, as the installed RLlib asks for them, labelled by role."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from trainer.spec.problems import Problems


@dataclass(frozen=True)
class Bundle:
    role: str
    resources: dict[str, float]

    @classmethod
    def from_list(cls, data: Iterable[Mapping[str, Any]]) -> tuple["Bundle", ...]:
        return tuple(cls(each["role"], each["resources"]) for each in data)


_CPU_SETTING = {
    "main process": "resources.num_cpus_for_main_process",
    "env runner": "env_runners.num_cpus_per_env_runner",
    "evaluation runner": "evaluation.evaluation_config",
    "learner": "learners.num_cpus_per_learner",
}
_GPU_SETTING = _CPU_SETTING | {
    "main process": "learners.num_gpus_per_learner",
    "env runner": "env_runners.num_gpus_per_env_runner",
    "learner": "learners.num_gpus_per_learner",
}


def bundles_of(config: Any, problems: Problems) -> tuple[Bundle, ...]:
    """Raises what RLlib's `validate` raises."""
    request = config.algo_class.default_resource_request(config)
    # RLlib removes an empty main bundle, and then aims each runner one bundle too far.
    amounts = [{}] * request.head_bundle_is_empty + request.bundles
    aggregators = 0 if config.num_learners else config.num_aggregator_actors_per_learner
    counts = {
        "env runner": config.num_env_runners,
        "evaluation runner": config.evaluation_num_env_runners,
        "learner": config.num_learners,
        "aggregator": aggregators,
    }
    roles = ["main process"]
    roles += [f"{kind} {index + 1}" for kind, count in counts.items() for index in range(count)]
    bundles = tuple(Bundle(*each) for each in zip(roles, amounts, strict=True))
    for kind, resources in {b.role.rstrip("0123456789 "): b.resources for b in bundles}.items():
        if not resources:
            message = (
                f"This leaves the {kind}'s bundle empty, which Ray cannot place. Give it a CPU."
            )
            problems.error(_CPU_SETTING[kind], message)
        elif resources.get("GPU", 0) > 1 and not resources["GPU"].is_integer():
            problems.error(_GPU_SETTING[kind], "Ray gives out a part of one GPU, or whole GPUs.")
    return bundles
