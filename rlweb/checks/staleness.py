"""Tells whether a check's result still holds for a draft."""

from fnmatch import fnmatchcase
from typing import Any

from rlweb.checks.models import Check
from rlweb.checks.services import obstacles_in
from rlweb.runs.models import Job
from rlweb.runs.selectors.planning import pinned_to_its_code
from trainer.algorithms import ALGORITHMS
from trainer.spec.blocks.registry import BLOCK_SETTINGS
from trainer.spec.fields.catalog import settings_of
from trainer.spec.model import Spec
from trainer.spec.validation.checking import Checked

_NOT_READ = (
    *("name", "stop*", "checkpoints*", "checkpointing*", "sweep*", "seeds", "variants"),
    *("training*", "learners*", "learner_queue*", "resources*", "evaluation*", "reporting*"),
    *("fault_tolerance*", "debugging*", "matchups*", "fast_path", "env_runners.num_env_runners"),
    *("env_runners.num_?pus_per_env_runner", "env_runners.custom_resources_per_env_runner"),
)
"""Patterns for the paths that bear neither on the environment nor on how the modules act in it."""
_PROBED = ("training.use_critic", "training.vf_loss_coeff", "training.use_kl_loss")
"""Those among them that decide which losses a setup test runs."""


def changed_since(check: Check, draft: Checked) -> list[str]:
    """Returns the paths that the check depends on, and that the draft has changed or got wrong."""
    checked = check.job.parsed_spec
    if draft.spec is None:
        return list(draft.problems.errors) or ["spec"]
    current = Spec(pinned_to_its_code(draft)["spec"])
    is_test = check.job.kind == Job.Kind.PROBE
    if current.has_source or checked.has_source:
        if is_test:  # The source may have been read since, which changes nothing.
            checked = Spec(checked.data)
        paths = dict.fromkeys([*current.values, *checked.values])
        read_too = ("rl_module.", *_PROBED) if is_test else ()
        named = (path for path in paths if path.startswith(("source.", "code.", *read_too)))
        return [path for path in named if current.get(path) != checked.get(path)]
    if current.algorithm != checked.algorithm:
        return ["algorithm"]
    # RLlib hands some training settings to the modules, such as DQN's `dueling`.
    for_modules = ALGORITHMS[current.algorithm].new_config().model_config
    read = [
        path
        for path in dict.fromkeys([*current.values, *checked.values])
        if path.removeprefix("training.") in for_modules
        or (is_test and path in _PROBED)
        or not any(fnmatchcase(path, pattern) for pattern in _NOT_READ)
    ]
    changed = [path for path in read if _value(current, path) != _value(checked, path)]
    return list(dict.fromkeys([*changed, *obstacles_in(draft)]))


def _value(spec: Spec, path: str) -> Any:
    """Returns the spec's value at a path, or the default if it is left out."""
    settings = settings_of(spec.algorithm) | BLOCK_SETTINGS
    return spec.get(path, settings[path].default if path in settings else None)
