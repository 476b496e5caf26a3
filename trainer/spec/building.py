"""From a checked spec to RLlib's AlgorithmConfig."""

from typing import Any

from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.catalog import settings_of
from trainer.spec.mapping import Mapping
from trainer.spec.model import Spec, nest
from trainer.spec.problems import Problems
from trainer.spec.sections import by_path


def algorithm_config(spec: Spec, seed: int = 0) -> Any:
    """Applied through the section methods, which refuse what they do not know."""
    config = ALGORITHMS[spec.algorithm].new_config()
    settings = settings_of(spec.algorithm)
    applied = {
        path: value
        for path, value in by_path(spec.config, Problems())
        if not settings[path].ignored and path != "multi_agent.policies"
    }
    sections = nest(applied)
    if buffer := sections.get("training", {}).get("replay_buffer_config"):
        # With another type, RLlib would drop the capacity that the editor shows as the default.
        buffer.setdefault("capacity", config.replay_buffer_config["capacity"])
    for section, arguments in sections.items():
        getattr(config, section)(**arguments)
    if spec.mapping:
        config.multi_agent(policies=spec.modules, policy_mapping_fn=Mapping(spec.mapping, seed))
    return config.debugging(seed=seed)
