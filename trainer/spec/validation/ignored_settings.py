"""Settings that RLlib would take and then not act on, because of another setting."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from gymnasium.spaces import Discrete

from trainer.algorithms import names_where
from trainer.envs.agents import Agent
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.blocks import learner_queue
from trainer.spec.blocks.modules import TRAINED
from trainer.spec.fields.catalog import MODEL, settings_of
from trainer.spec.model import Spec
from trainer.spec.observations import ATARI, ATARI_SIZE, is_flattened, is_image, without_masks
from trainer.spec.problems import Problems


def idle_settings(spec: Spec, agents: Sequence[Agent]) -> dict[str, str]:
    """Returns the settings that the spec gives and that have no effect, each with the reason."""
    ignored = (
        (setting.path, f"Has no effect. {setting.ignored}")
        for setting in settings_of(spec.algorithm).values()
        if setting.path in spec.values and not spec.applies(setting.path)
    )
    return _matching(spec, _idle(spec, agents)) | dict(ignored)


def _matching(spec: Spec, rules: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Returns, by path, the message of the first rule that matches each setting in the spec."""
    given = [
        path
        for path in spec.values
        if path in settings_of(spec.algorithm)
        and not (path.startswith(MODEL) and spec.code.has_own_network)
    ]
    found: dict[str, str] = {}
    for patterns, message in rules:
        for path in given:
            if any(fnmatchcase(path, f"*.{pattern}") for pattern in patterns.split()):
                found.setdefault(path, message)
    return found


def warn_of_idle_settings(spec: Spec, agents: Sequence[Agent], problems: Problems) -> None:
    settings = settings_of(spec.algorithm)
    idle = _matching(spec, _limited(spec)) | idle_settings(spec, agents)
    for path, message in idle.items():
        if path not in problems.warnings and not settings[path].is_default(spec.get(path)):
            problems.warn(path, message, {path: None})
    if spec.get(ATARI_SIZE) and not spec.get(ATARI):
        problems.warn(ATARI_SIZE, "Has no effect without atari.", {ATARI_SIZE: None})
    if spec.get(learner_queue.POLICY) and not spec.is_asynchronous:
        queued = names_where(lambda adapter: adapter.asynchronous)
        message = f"Has no effect: only {queued} learn behind a queue."
        problems.warn(learner_queue.POLICY, message, {learner_queue.POLICY: None})
    elif spec.is_external and spec.get(learner_queue.POLICY) == "rllib":
        message = "Has no effect: an external run always drops the oldest."
        problems.warn(learner_queue.POLICY, message, {learner_queue.POLICY: None})
    if spec.get(learner_queue.SIZE) and not (spec.drops_oldest or spec.is_external):
        message = f"Has no effect without the policy {learner_queue.DROP_OLDEST}."
        problems.warn(learner_queue.SIZE, message, {learner_queue.SIZE: None})
    if spec.get(TRAINED) == []:
        problems.warn(TRAINED, "The list is empty, so nothing learns.")
    elif spec.trains_nothing:
        problems.warn("modules", "No module is trained, so nothing learns.")


def _limited(spec: Spec) -> Iterator[tuple[str, str]]:
    """Yields patterns for settings that do less than their names say, with what they still do."""
    yield from spec.adapter.with_less_effect(spec)
    intervals = ("evaluation.evaluation_interval", "evaluation.offline_evaluation_interval")
    if not any(map(spec.effective, intervals)):
        yield (
            "evaluation_config",
            "With no evaluation_interval, only checkpoints' evaluations use it.",
        )


def _idle(spec: Spec, agents: Sequence[Agent]) -> Iterator[tuple[str, str]]:
    """Yields patterns for the settings that have no effect in this spec, each with its warning."""
    value = spec.effective
    if not value("evaluation.evaluation_interval"):
        idle = "With no evaluation_interval, these runners would sit idle."
        yield "evaluation_num_env_runners", idle
        yield "evaluation_[adfpseu]*", "Has no effect with no evaluation_interval."
    if not value("evaluation.offline_evaluation_interval"):
        yield "*offline_eval*", "Has no effect with no offline_evaluation_interval."
    if spec.is_offline:
        yield "num_env_runners", f"{spec.algorithm} samples nothing, so these would sit idle."
    if not spec.is_asynchronous:
        yield "num_aggregator_actors_per_learner", f"{spec.algorithm} would leave them idle."
    if not value("env_runners.num_env_runners") and not value(
        "evaluation.evaluation_num_env_runners"
    ):
        yield (
            "num_[cg]pus_per_env_runner custom_*_env_runner",
            "Has no effect with no remote runner.",
        )
    if not value("env_runners.num_env_runners"):
        waits = "sample_timeout_s timeout_s_sampler_manager *env_runner_state_server*"
        yield waits, "Has no effect with no remote runner."
    if not value("evaluation.evaluation_num_env_runners"):
        waits = "evaluation_sample_timeout_s evaluation_force_reset_*"
        yield waits, "Has no effect with no evaluation runner."
    if not value("learners.num_learners"):
        local = "Has no effect with num_learners 0: the main process learns."
        yield "custom_resources_per_learner max_requests_in_flight_per_learner", local
    if value("learners.num_learners") < 2:
        yield "torch_ddp_kwargs.*", "Has no effect with fewer than two learners."
    if spec.get(PER_LEARNER) and spec.get(BATCH) != value(BATCH):
        yield "train_batch_size", "Has no effect beside train_batch_size_per_learner."
    counts_fragments = spec.is_asynchronous or value("training.training_intensity")
    if value("env_runners.batch_mode") == "complete_episodes" and not counts_fragments:
        yield "rollout_fragment_length", "Has no effect with batch_mode complete_episodes."
    if value("evaluation.evaluation_duration") != "auto":
        yield "evaluation_auto_duration_*", "Has no effect unless evaluation_duration is auto."
    if spec.drops_oldest:
        yield "*_queue_size", "Has no effect: learner_queue takes its place."
    yield from spec.adapter.without_effect(spec)
    if "Prioritized" not in (value("training.replay_buffer_config.type") or ""):
        yield (
            "replay_buffer_config.alpha replay_buffer_config.beta",
            "Only a prioritized buffer has it.",
        )
    if not spec.is_multi_agent:
        yield "count_steps_by disable_env_checking", "Has no effect with one agent."
    for switch, patterns in (
        ("learners.num_gpus_per_learner", "local_gpu_idx num_gpu_loader_threads"),
        (f"{MODEL}.head_fcnet_hiddens", "head_fcnet_activation head_fcnet_use_layernorm"),
        ("training.grad_clip", "grad_clip_by"),
        ("framework.torch_compile_learner", "torch_compile_learner_*"),
        ("rl_module.model_config.use_lstm", "lstm_* max_seq_len burn_in_len burnin_len"),
    ):
        if not spec.is_on(switch):
            yield patterns, f"Has no effect without {switch.rpartition('.')[2]}."
    for path in (path for path in spec.values if path.endswith("_initializer_kwargs")):
        name = path.rpartition(".")[2]
        if not spec.is_on(path.removesuffix("_kwargs")):
            yield name, f"Has no effect without {name.removesuffix('_kwargs')}."
    seen = [] if spec.code.named("connectors") else without_masks(spec, agents)
    images = {is_image(agent.observation_space) and not is_flattened(spec, agent) for agent in seen}
    if images == {False}:
        yield "conv_*", "Has no effect: the observations are not images."
    if images == {True} and not spec.adapter.action_critics:
        yield "fcnet_*", "Has no effect on images. Use conv_filters and head_fcnet_hiddens."
    if agents and all(isinstance(agent.action_space, Discrete) for agent in agents):
        continuous = "log_std_clip_param fusionnet_* normalize_actions"
        yield continuous, "Has no effect on discrete actions."
