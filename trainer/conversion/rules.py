"""Old keys whose values need translating, not only their names."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from trainer.algorithms import ALGORITHMS, names_where
from trainer.conversion import checkpointing
from trainer.conversion.draft import Draft, Level
from trainer.spec.fields import field_overrides
from trainer.spec.fields.catalog import MODEL, REPLAY_BUFFER
from trainer.spec.fields.value_types import Boolean, Number
from trainer.spec.observations import ATARI_SIZE, NORMALIZE

Config = Mapping[str, Any]
Rule = Callable[[Draft, str, Any, Config], None]


def _is_on(value: object) -> bool:
    try:
        return Boolean().clean(str(value).rstrip(", "))
    except ValueError:
        return True


def _moved_to(path: str, *, rank: int) -> Rule:
    def move(draft: Draft, key: str, value: object, config: Config) -> None:
        if _reads(draft, path):
            draft.carry(key, path, value, rank=rank, exact=False)
        else:
            draft.note(key, f"Left out. {draft.algorithm} does not read {path}.")

    return move


def _of_one_algorithm(name: str) -> Rule:
    """Returns the rule for a key that some adapter has among its `old_keys`."""

    def move(draft: Draft, key: str, value: object, config: Config) -> None:
        if path := ALGORITHMS[draft.algorithm].old_keys.get(name):
            draft.carry(key, path, value, rank=1, exact=False)
        else:
            owners = names_where(lambda adapter: name in adapter.old_keys)
            message = f"Left out. {draft.algorithm} has no such setting. It is one of {owners}'s."
            draft.note(key, message)

    return move


def _reads(draft: Draft, path: str) -> bool:
    setting = draft.setting(path)
    return setting is not None and not setting.ignored


def _framework(draft: Draft, key: str, value: object, config: Config) -> None:
    if not (_is_on(value) if key.endswith("use_pytorch") else value == "torch"):
        draft.note(key, "Runs use PyTorch, the only framework of RLlib's new API stack.")


def _api_stack(draft: Draft, key: str, value: object, config: Config) -> None:
    if value is not True:
        draft.note(key, "Runs use RLlib's new API stack, so results may differ somewhat.")


def _gpus(draft: Draft, key: str, value: object, config: Config) -> None:
    try:
        gpus = Number(0).clean(value)
    except ValueError:
        gpus = None
    if gpus and config.get("_fake_gpus") is True:
        draft.note(key, "Left out: with _fake_gpus, it stood for CPUs.")
    elif gpus and gpus > 1:
        draft.carry(key, "learners.num_learners", gpus, exact=False)
        draft.carry(key, "learners.num_gpus_per_learner", 1, exact=False)
        draft.note(key, f"Now {gpus} learners with a GPU each, which share train_batch_size.")
    elif gpus != 0:
        draft.carry(key, "learners.num_gpus_per_learner", value, exact=False)


def is_a_dump_of_the_new_stack(config: Config) -> bool:
    return config.get("enable_env_runner_and_connector_v2") is True and "_model_config" in config


def _gae(draft: Draft, key: str, value: object, config: Config) -> None:
    """Turns `use_gae: false` into a lambda of 1, which gives the old stack's advantages."""
    if _is_on(value):
        draft.note(key, "It was on, as by default.", Level.MINOR)
    elif _reads(draft, "training.lambda_"):
        draft.carry(key, "training.lambda_", 1.0, rank=1, exact=False)
        draft.note(key, "Now lambda_ 1, which takes advantages from plain discounted returns.")
    else:
        draft.note(key, f"Left out. {draft.algorithm} now has one way to estimate advantages.")


def _critic(draft: Draft, key: str, value: object, config: Config) -> None:
    if not draft.setting("training.use_critic"):
        level = Level.MINOR if _is_on(value) else Level.CHANGED
        draft.note(key, f"Left out. {draft.algorithm} has no such switch now.", level)
        return
    draft.carry(key, "training.use_critic", value)
    if not (_is_on(value) or is_a_dump_of_the_new_stack(config)):
        draft.note(key, "The critic is not trained, but its values now enter the advantages.")


def _filter(draft: Draft, key: str, value: object, config: Config) -> None:
    if value in ("NoFilter", "MeanStdFilter", "ConcurrentMeanStdFilter"):
        draft.carry(key, NORMALIZE, value != "NoFilter")
    else:
        draft.note(key, "Left out. The only filter on offer is MeanStdFilter.")


def _exploration(draft: Draft, key: str, value: object, config: Config) -> None:
    options = dict(value) if isinstance(value, dict) else {"type": value}
    kind = str(options.pop("type", ""))
    is_greedy = "EpsilonGreedy" in kind or (options and not kind)
    has_epsilon = _reads(draft, "training.epsilon")
    if is_greedy and has_epsilon:
        first = [0, options.pop("initial_epsilon", 1.0)]
        last = [options.pop("epsilon_timesteps", 10_000), options.pop("final_epsilon", 0.02)]
        draft.carry(key, "training.epsilon", [first, last], exact=False)
        for name in options:
            draft.note(
                f"{key}.{name}", "Left out. training.epsilon is one schedule for all runners."
            )
    elif options or (kind and "StochasticSampling" not in kind):
        how = "by training.epsilon" if has_epsilon else "by sampling their policy"
        draft.note(key, f"Left out. On the new API stack, runs explore {how}.")


def _modules_in(config: Config) -> list[str]:
    """Returns the names of the config's policies, or none if it has only the default one."""
    blocks = (config, config.get("multiagent"), config.get("multi_agent"))
    names = []
    for block in blocks:
        if isinstance(block, dict) and isinstance(block.get("policies"), dict | list):
            names += [str(name) for name in block["policies"]]
    return [] if names == ["default_policy"] else names


def _buffer_type(draft: Draft, key: str, value: object, config: Config) -> None:
    path, was_a_switch = f"{REPLAY_BUFFER}.type", key.endswith("prioritized_replay")
    name = re.sub(r".*\.|'>$", "", str(value))
    if not draft.setting(path):
        draft.note(key, f"Left out. {draft.algorithm} has no replay buffer.")
    elif name in field_overrides.REPLAY_BUFFERS.options:
        draft.carry(key, path, name)
    elif was_a_switch or re.fullmatch(r"(MultiAgent)?(Prioritized)?ReplayBuffer", name):
        prioritized = _is_on(value) if was_a_switch else "Prioritized" in name
        agents = "MultiAgent" if _modules_in(config) else ""
        priority = "Prioritized" if prioritized else ""
        draft.carry(key, path, f"{agents}{priority}EpisodeReplayBuffer", exact=False)
    else:
        draft.note(
            key, f"Left out. The buffers on offer are {field_overrides.REPLAY_BUFFERS.wanted}."
        )


def _policies(draft: Draft, key: str, value: object, config: Config) -> None:
    if not isinstance(value, dict | list):
        draft.carry(key, "multi_agent.policies", value)
        return
    if not _modules_in({"policies": value}):
        return
    draft.carry(key, "multi_agent.policies", list(value))
    if not isinstance(value, dict):
        return
    for name, policy in value.items():
        if isinstance(policy, list) and len(policy) == 4 and not policy[3]:
            message = "Its class is now the algorithm's, and its spaces are its agents'."
            draft.note(f"{key}.{name}", message, Level.MINOR)
        elif policy:
            message = "Only its name is kept. rl_module.algorithm_config_overrides_per_module"
            draft.note(f"{key}.{name}", f"{message} takes training settings of its own.")


def _mapping(draft: Draft, key: str, value: object, config: Config) -> None:
    modules = _modules_in(config)
    if len(modules) == 1:
        draft.carry(key, "mapping", [{"agents": "*", "module": modules[0]}])
        draft.note(
            key, f"A function, stored as text. Now a rule that gives all agents {modules[0]}."
        )
    elif modules or "DEFAULT_POLICY_MAPPING_FN" not in str(value):
        message = "A function, stored as text. Which module plays each agent? Write mapping rules."
        draft.note(key, message, Level.ASKED)


def _input(draft: Draft, key: str, value: object, config: Config) -> None:
    setting = draft.setting("offline_data.input_")
    if value == "sampler" or setting is None:
        return
    if setting.ignored:
        draft.note(key, f"Left out. {setting.ignored}")
    else:
        draft.carry(key, setting.path, value[0] if isinstance(value, list) and value else value)
        message = "A spec names a registered Parquet data set, not a path. Which is it?"
        draft.note(key, message, Level.ASKED)


def _callbacks(draft: Draft, key: str, value: object, config: Config) -> None:
    if re.match(r"(<class ')?ray\.rllib\.(?!examples)", str(value)):
        draft.note(key, "These are RLlib's own, which do nothing.", Level.MINOR)
    else:
        message = "This is code, stored as text. Which is it? Name it in code.callbacks."
        draft.note(key, message, Level.ASKED)


def _env_config(draft: Draft, key: str, value: object, config: Config) -> None:
    draft.carry(key, "environment.env_config", value)
    if re.search(r'(?<!\\)"(-?Infinity|NaN|-?\.inf|<(class|function) [^"]*)"', json.dumps(value)):
        draft.note(key, "It holds code, or a number that is not finite. Those are now text.")
    if number := re.search(r'(?<!\\)"(-?\d+)": ', json.dumps(value)):
        message = f'Its key "{number[1]}" is text, as every key in JSON is.'
        draft.note(key, f"{message} If the environment takes a number, remove the quotes.")


_RULES: dict[str, Rule] = {
    **dict.fromkeys(("framework", "framework_str", "use_pytorch"), _framework),
    **dict.fromkeys(
        (
            *("enable_rl_module_and_learner", "enable_env_runner_and_connector_v2"),
            *("_enable_rl_module_api", "_enable_learner_api", "_enable_new_api_stack"),
        ),
        _api_stack,
    ),
    **dict.fromkeys(("callbacks", "callbacks_class"), _callbacks),
    **dict.fromkeys(checkpointing.KEYS, checkpointing.translate),
    "use_gae": _gae,
    "use_critic": _critic,
    "num_gpus": _gpus,
    "observation_filter": _filter,
    "exploration_config": _exploration,
    "prioritized_replay": _buffer_type,
    "policies": _policies,
    "policy_mapping_fn": _mapping,
    "input": _input,
    "input_": _input,
    "env_config": _env_config,
    "lr_schedule": _moved_to("training.lr", rank=1),
    "entropy_coeff_schedule": _moved_to("training.entropy_coeff", rank=1),
    "vf_share_layers": _moved_to(f"{MODEL}.vf_share_layers", rank=1),
    **{
        name: _of_one_algorithm(name)
        for adapter in ALGORITHMS.values()
        for name in adapter.old_keys
    },
}


def rule_for(name: str, group: str) -> Rule | None:
    if group == REPLAY_BUFFER and name in ("type", "prioritized_replay"):
        return _buffer_type
    if group == MODEL and name == "dim":
        return _moved_to(ATARI_SIZE, rank=0)
    return None if group else _RULES.get(name)
