"""Settings that RLlib would take and then not act on, because of another setting."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from gymnasium.spaces import Discrete

from trainer.envs.agents import Agent
from trainer.spec import queueing
from trainer.spec.catalog import MODEL, settings_of
from trainer.spec.model import TRAINED, Spec
from trainer.spec.observations import ATARI, ATARI_SIZE, is_flattened, is_image, less_masks
from trainer.spec.problems import Problems


def warn_of_idle_settings(spec: Spec, agents: Sequence[Agent], problems: Problems) -> None:
    settings = settings_of(spec.algorithm)
    changed = [
        path
        for path, value in spec.values.items()
        if path in settings
        and not settings[path].is_default(value)
        and not (path.startswith(MODEL) and spec.code.has_own_network)
    ]
    for patterns, message in _idle(spec, agents):
        for path in changed:
            matches = any(fnmatchcase(path, f"*.{pattern}") for pattern in patterns.split())
            if matches and path not in problems.warnings:
                problems.warn(path, message, {path: None})
    if spec.get(ATARI_SIZE) and not spec.get(ATARI):
        problems.warn(ATARI_SIZE, "Has no effect without atari.", {ATARI_SIZE: None})
    if spec.get(queueing.POLICY) and not spec.is_asynchronous:
        message = "Has no effect: only IMPALA and APPO learn behind a queue."
        problems.warn(queueing.POLICY, message, {queueing.POLICY: None})
    elif spec.is_external and spec.get(queueing.POLICY) == "rllib":
        message = "Has no effect: an external run always drops the oldest."
        problems.warn(queueing.POLICY, message, {queueing.POLICY: None})
    if spec.get(queueing.SIZE) and not (spec.drops_oldest or spec.is_external):
        message = f"Has no effect without the policy {queueing.DROP_OLDEST}."
        problems.warn(queueing.SIZE, message, {queueing.SIZE: None})
    if spec.get(TRAINED) == []:
        problems.warn(TRAINED, "The list is empty, so nothing learns.")
    elif spec.trains_nothing:
        problems.warn("modules", "No module is trained, so nothing learns.")


def _idle(spec: Spec, agents: Sequence[Agent]) -> Iterator[tuple[str, str]]:
    """Patterns for the settings that have no effect in this spec, with what to say of them."""
    value = spec.effective
    if not value("evaluation.evaluation_interval"):
        idle = "With no evaluation_interval, these runners would sit idle."
        yield "evaluation_num_env_runners", idle
        yield "evaluation_[adfpseu]*", "Has no effect with no evaluation_interval."
    if not value("evaluation.offline_evaluation_interval"):
        yield "*offline_eval*", "Has no effect with no offline_evaluation_interval."
        if not value("evaluation.evaluation_interval"):
            yield "evaluation_config", "Has no effect with no evaluation_interval."
    if spec.is_offline:
        yield "num_env_runners", f"{spec.algorithm} starts none, and their bundles would sit idle."
    if not value("training.vtrace"):
        yield "num_aggregator_actors_per_learner", f"{spec.algorithm} would leave them idle."
    if not value("env_runners.num_env_runners") and not value(
        "evaluation.evaluation_num_env_runners"
    ):
        yield (
            "num_[cg]pus_per_env_runner custom_*_env_runner",
            "Has no effect with no remote runner.",
        )
    if not value("learners.num_learners"):
        local = "Has no effect with num_learners 0: the main process learns."
        yield "custom_resources_per_learner max_requests_in_flight_per_learner", local
    if value("learners.num_learners") < 2:
        yield "torch_ddp_kwargs.*", "Has no effect with fewer than two learners."
    if spec.get("training.train_batch_size_per_learner"):
        yield "train_batch_size", "Has no effect beside train_batch_size_per_learner."
    if spec.drops_oldest:
        yield "*_queue_size use_circular_buffer", "Has no effect: learner_queue takes its place."
        yield "circular_buffer_*", "With drop_oldest, it only spaces the target network's updates."
    if value("training.use_circular_buffer"):
        yield "simple_queue_size", "Has no effect while use_circular_buffer is true."
    if "Prioritized" not in (value("training.replay_buffer_config.type") or ""):
        yield (
            "replay_buffer_config.alpha replay_buffer_config.beta",
            "Only a prioritized buffer has it.",
        )
    if value("training.num_atoms") == 1:
        yield "v_min v_max", "Has no effect while num_atoms is 1."
    if not spec.mapping:
        yield "count_steps_by disable_env_checking", "Has no effect with one agent."
    for switch, patterns in (
        ("training.use_kl_loss", "kl_coeff kl_target"),
        ("training.use_circular_buffer", "circular_buffer_*"),
        ("training.grad_clip", "grad_clip_by"),
        ("framework.torch_compile_learner", "torch_compile_learner_*"),
        ("rl_module.model_config.use_lstm", "lstm_* max_seq_len burn_in_len burnin_len"),
    ):
        if not value(switch):
            yield patterns, f"Has no effect without {switch.rpartition('.')[2]}."
    seen = [] if spec.code.named("connectors") else less_masks(spec, agents)
    images = {is_image(each.observation_space) and not is_flattened(spec, each) for each in seen}
    if images == {False}:
        yield "conv_*", "Has no effect: the observations are not images."
    if images == {True} and spec.algorithm != "SAC":
        yield "fcnet_*", "Has no effect on images. Use conv_filters and head_fcnet_hiddens."
    if agents and all(isinstance(agent.action_space, Discrete) for agent in agents):
        continuous = "log_std_clip_param fusionnet_* normalize_actions clip_actions"
        yield continuous, "Has no effect on discrete actions."
