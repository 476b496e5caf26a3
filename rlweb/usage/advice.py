"""The one sentence on what to change, and the setting that it names."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from rlweb.usage.actors import ActorUse
from rlweb.usage.settings import Settings
from rlweb.usage.shares import SAMPLING, Split
from rlweb.web.templatetags.figures import megabytes, percent

RUNNERS = "env_runners.num_env_runners"
ENVS = "env_runners.num_envs_per_env_runner"
FRAGMENT = "env_runners.rollout_fragment_length"
LEARNERS = "learners.num_learners"
LEARNER_GPUS = "learners.num_gpus_per_learner"
EPOCHS = "training.num_epochs"
INTENSITY = "training.training_intensity"
TRAINING_RATIO = "training.training_ratio"
BATCH = "training.train_batch_size_per_learner"
_CPUS = {
    "main process": "resources.num_cpus_for_main_process",
    "env runner": "env_runners.num_cpus_per_env_runner",
    "learner": "learners.num_cpus_per_learner",
}
_GPUS = {"env runner": "env_runners.num_gpus_per_env_runner"}

_IDLE_LEARNER = 0.3
"""As in the pipeline's verdict, a learner that waits this much is held up by sampling."""
_STARVED = 0.25
_MANY_ENVS = 32
"""Beyond this many, a pass of the network costs about as much for each further environment."""
_SHORT_SAMPLE_S = 0.01
"""Remote runners would not shorten such a sample: each costs calls through Ray, and new weights."""
_LARGE_NETWORK = 1_000_000
"""With fewer parameters, a GPU may well be slower than a CPU."""


class Advice(NamedTuple):
    text: str
    setting: str | None


@dataclass(frozen=True)
class Facts:
    split: Split
    settings: Settings
    actors: list[ActorUse]
    """It is empty if the run was not measured."""
    is_measured: bool
    between: float = 0
    """The share of the time that lies between iterations."""
    step_seconds: float | None = None
    """The run's time for each env step."""
    is_script: bool = False
    parameters: int = 0
    spare: dict[str, float] | None = None
    """What the cluster has beyond this run's bundles. It is None for a run from elsewhere."""

    @property
    def runners(self) -> int:
        return int(self.settings.number(RUNNERS, 0))

    @property
    def has_replay(self) -> bool:
        return self.split.shares["replay"] > 0


def advise(facts: Facts) -> Advice:
    return _overrun(facts) or _starved(facts) or _idle_gpu(facts) or _largest_share(facts)


def _says(evidence: str, remedy: str, setting: str) -> Advice:
    return Advice(f"{evidence}, so {remedy.format(setting)}.", setting)


def _overrun(facts: Facts) -> Advice | None:
    for actor in facts.actors:
        used, reserved = actor.cpus or 0, actor.reserved.get("CPU", 0)
        # An actor with no CPU of its own is known to need one.
        if actor.kind in _CPUS and used > 1.5 * max(reserved, 1) + 0.25:
            evidence = f"{actor.role.capitalize()} uses {used:.1f} CPUs and reserves {reserved:g}"
            remedy = f"raise {{}} to {math.ceil(used - 0.25)}, or it slows what is placed beside it"
            return _says(evidence, remedy, _CPUS[actor.kind])
    return None


def _starved(facts: Facts) -> Advice | None:
    """Comes before the shares, since more runners would only make it worse."""
    actors = [actor for actor in facts.actors if actor.kind in _CPUS]
    worst = max(actors, key=lambda actor: actor.starved or 0, default=None)
    if worst is None or worst.starved is None or worst.starved < _STARVED:
        return None
    evidence = (
        f"{worst.role.capitalize()} waits for a free core {percent(worst.starved)} of the time"
    )
    remedy = "run less on its node, or raise {} to leave less room for other work"
    return _says(evidence, remedy, _CPUS[worst.kind])


def _idle_gpu(facts: Facts) -> Advice | None:
    for actor in facts.actors:
        is_alone = actor.kind == "env runner" or facts.settings.number(LEARNERS, 1) == 1
        is_idle = actor.gpus is not None and actor.gpus < 0.05
        if is_idle and is_alone and actor.kind in _CPUS and actor.reserved.get("GPU") == 1:
            evidence = (
                f"{actor.role.capitalize()} reserves a whole GPU, keeps it busy "
                f"{percent(actor.gpus or 0)} of the time and uses {megabytes(actor.gpu_memory_mb)}"
            )
            remedy = "lower {} to a fraction, and other runs can share the card"
            return _says(evidence, remedy, _GPUS.get(actor.kind, LEARNER_GPUS))
    return None


def _largest_share(facts: Facts) -> Advice:
    shares, learners = facts.split.shares, facts.split.learners
    if learners and shares["evaluation"] < _IDLE_LEARNER:
        if learners["waiting"] >= _IDLE_LEARNER:
            evidence = f"The learner waits for data {percent(learners['waiting'])} of the time"
            return _sample_faster(facts, evidence)
        evidence = f"The learner is busy {percent(learners['learning'])} of the time"
        return _learn_faster(facts, evidence)
    groups = {
        "Sampling": sum(shares[activity] for activity in SAMPLING),
        "Learning": shares["learning"] + shares["replay"],
        "Evaluation": shares["evaluation"],
        "Waiting": shares["waiting"],
        "Other work": shares["other"],
    }
    largest = "Evaluation" if learners else max(groups, key=lambda group: groups[group])
    subject = "Learning with its replay buffer" if facts.has_replay else "Learning"
    evidence = (
        f"{subject if largest == 'Learning' else largest} takes "
        f"{percent(groups[largest])} of the time"
    )
    bookkeeping = shares["other_sampling"] + shares["replay"]
    could_be_fast = facts.is_measured and not facts.settings.spec.fast_path
    if could_be_fast and bookkeeping >= 0.25 and largest in ("Sampling", "Learning"):
        evidence = f"Connectors, episodes and buffers take {percent(bookkeeping)} of the time"
        return _says(evidence, "switch {} on, which replaces RLlib's own", "fast_path")
    remedies = {
        "Sampling": _sample_faster,
        "Learning": _learn_faster,
        "Evaluation": _evaluate_less,
        "Waiting": _wait_less,
        "Other work": _do_less_else,
    }
    return remedies[largest](facts, evidence)


def _sample_faster(facts: Facts, evidence: str) -> Advice:
    if facts.settings.spec.is_external:
        return Advice(f"{evidence}, so run more clients, or batch their calls.", None)
    shares = facts.split.runners or facts.split.shares
    largest = max(SAMPLING, key=lambda activity: shares[activity])
    envs = facts.settings.number(ENVS, 1)
    # A sample then has more steps, and is still followed by one update.
    catch = " (with fewer updates for each step)" if _updates_once_per_sample(facts) else ""
    part = "the largest part of sampling" if facts.split.learners else "the largest part of that"
    if largest == "inference" and envs < _MANY_ENVS:
        remedy = f"raise {{}} from {envs:g}, and one pass will serve more environments{catch}"
        return _says(f"{evidence}, and inference is {part}", remedy, ENVS)
    if (seconds := _sample_seconds(facts)) is not None and seconds < _SHORT_SAMPLE_S:
        evidence += f", in samples of {seconds * 1000:.2g} ms, too short to share among runners"
        return _says(evidence, f"raise {{}} from {envs:g}{catch}", ENVS)
    if largest == "stepping":
        evidence += f", and the environment is {part}"
    # One remote runner would do no more than the main process's own.
    more = f"from {facts.runners}" if facts.runners else "to 2 or more"
    if facts.spare is None or facts.spare.get("CPU", 0) >= _cpus_for_more_runners(facts):
        return _says(evidence, f"raise {{}} {more}{catch}", RUNNERS)
    return _says(evidence, f"raise {{}} {more}{catch}, once the cluster has more CPUs", RUNNERS)


def _sample_seconds(facts: Facts) -> float | None:
    """Returns how long one sample takes, where each is a few steps for a replay buffer."""
    if not (facts.has_replay and facts.step_seconds):
        return None
    settings = facts.settings
    fragment = settings.number(FRAGMENT, settings.number("training.n_step", 1))
    steps = fragment * settings.number(ENVS, 1) * max(facts.runners, 1)
    return steps * facts.step_seconds * sum(facts.split.shares[name] for name in SAMPLING)


def _cpus_for_more_runners(facts: Facts) -> float:
    return facts.settings.number(_CPUS["env runner"], 0) * (1 if facts.runners else 2)


def _updates_once_per_sample(facts: Facts) -> bool:
    return facts.has_replay and not facts.settings.number(INTENSITY, 0)


def _learn_faster(facts: Facts, evidence: str) -> Advice:
    settings = facts.settings
    has_gpu_to_spare = bool(facts.spare and facts.spare.get("GPU", 0) >= 1)
    if has_gpu_to_spare and facts.parameters >= _LARGE_NETWORK and not settings[LEARNER_GPUS]:
        evidence += f", with {facts.parameters:,} parameters on a CPU"
        return _says(evidence, "set {} to 1", LEARNER_GPUS)
    for setting in (INTENSITY, TRAINING_RATIO):
        if updates := settings.number(setting, 0):
            return _says(evidence, f"lower {{}} from {updates:g}, for fewer updates", setting)
    if facts.has_replay and not settings.spec.is_offline:
        return _says(evidence, "raise {}, for fewer updates on each step", FRAGMENT)
    if (epochs := settings.number(EPOCHS, 1)) > 1:
        remedy = f"lower {{}} from {epochs:g}, if fewer passes over each batch will do"
        return _says(evidence, remedy, EPOCHS)
    if facts.split.learners:
        return _says(evidence, "raise {}, for fewer and larger updates", BATCH)
    return _says(evidence, "choose a smaller network in {}", "rl_module.model_config")


def _evaluate_less(facts: Facts, evidence: str) -> Advice:
    setting = "evaluation.evaluation_interval"
    if interval := facts.settings.number(setting, 0):
        return _says(evidence, f"raise {{}} from {interval:g}", setting)
    if facts.settings.number(offline := "evaluation.offline_evaluation_interval", 0):
        return _says(evidence, "raise {}", offline)
    return _says(evidence, "evaluate less often, or lower {}", "evaluation.evaluation_duration")


def _wait_less(facts: Facts, evidence: str) -> Advice:
    spec, shares = facts.settings.spec, facts.split.shares
    if spec.is_external:
        return _sample_faster(facts, f"{evidence}, for the steps that clients send")
    if spec.is_offline:
        setting = "offline_data.map_batches_kwargs.concurrency"
        return _says(f"{evidence}, for Ray Data's batches", "raise {}", setting)
    if not facts.runners and not facts.settings.number(LEARNERS, 0):
        return Advice(f"{evidence}, and the run's settings do not say for what.", None)
    if not facts.runners:
        return _says(f"{evidence}, for the remote learner's weights", "set {} to 0", LEARNERS)
    sampling = sum(shares[activity] for activity in SAMPLING)
    if facts.runners * sampling < sampling + shares["waiting"]:
        evidence += ", which is more than the remote runners save"
        return _says(evidence, "set {} to 0, and the main process will sample", RUNNERS)
    evidence += ", for the slowest runner and for transfers"
    return _says(evidence, "raise {}, for fewer rounds", FRAGMENT if facts.has_replay else BATCH)


def _do_less_else(facts: Facts, evidence: str) -> Advice:
    if not facts.is_measured:
        return Advice(f"{evidence}, and RLlib's timers do not say what it is.", None)
    if facts.between < facts.split.shares["other"] / 2:
        evidence += ", in the main process's callbacks, metrics and own training step"
        return _says(evidence, "look at those, or raise {}, for fewer calls", BATCH)
    evidence = f"{percent(facts.between)} of the time lies between iterations"
    if facts.is_script:
        evidence += ", in the script's own code, callbacks and checkpoints"
    elif every := facts.settings.number(setting := "checkpoints.every_iterations", 0):
        return _says(f"{evidence}, with checkpoints", f"raise {{}} from {every:g}", setting)
    elif facts.settings.number(setting := "checkpoints.every_seconds", 300) < 300:
        return _says(f"{evidence}, with checkpoints", "raise {}", setting)
    return _says(evidence, "raise {}, for fewer iterations", "reporting.min_time_s_per_iteration")
