"""A spec as a Python script that trains with RLlib alone, and `trainer` for what RLlib lacks.

Every value is written by `repr`, so that nothing a user typed becomes code.
"""

import math
import pprint
from collections.abc import Sequence
from typing import Any

from trainer.envs import registry
from trainer.envs.agents import Agent
from trainer.spec import stopping
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.building import modules_and_mapping, section_calls
from trainer.spec.datasets import DataSets
from trainer.spec.model import Spec
from trainer.spec.observations import Connector, connectors_of, is_masked
from trainer.spec.packages import names_in

_LOOP = """
if __name__ == "__main__":
    ray.init()
    algorithm = config.build_algo()
    # RLlib's own mean starts afresh at each iteration. This one spans the latest episodes.
    returns = deque(maxlen=config.metrics_num_episodes_for_smoothing)
    while True:
        metrics = flatten_dict(algorithm.train())
        if (episodes := metrics.get("{played}/num_episodes", 0)) > 0:
            returns.extend([metrics["{played}/episode_return_mean"]] * int(episodes))
        return_mean = sum(returns) / len(returns) if returns else math.nan
        env_steps = metrics.get("{steps}", 0)
        print(f"{{algorithm.iteration}}: {{env_steps:,.0f}} steps, return {{return_mean:.4g}}")
"""
_END = """            break
    print("Saved to", algorithm.save_to_path())
    algorithm.stop()
"""
_VARIABLES = {"return_mean": "return_mean", "env_steps": "env_steps"}
_NEAREST_IN_RLLIB = {
    "iteration": "training_iteration",
    "wall_time": "time_total_s",
    "length_mean": "env_runners/episode_len_mean",
    "evaluation_return_mean": "evaluation/env_runners/episode_return_mean",
    "env_steps_per_second": (
        "env_runners/num_env_steps_sampled_lifetime_throughput/throughput_since_last_reduce"
    ),
}


class _Code(str):
    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def script_of(
    spec: Spec, agents: Sequence[Agent], datasets: DataSets, seed: int | None = None
) -> str:
    """`seed` takes the place of the spec's."""
    row, calls = ALGORITHMS[spec.algorithm], section_calls(spec, seed, datasets)
    imports = {(row.module, f"{row.name}Config"), ("ray.tune.utils", "flatten_dict")}
    is_plain = not (
        names_in(spec) or spec.recipe.atari_size or spec.get("modules") or spec.self_play
    )
    if is_plain and not any(is_masked(spec, agent) for agent in agents):
        before, after = _written_out(spec, agents, calls, imports)
        if spec.drops_oldest:
            imports.add(("trainer.queueing.learner", "with_queue"))
            queued = f"with_queue(config.learner_class, {spec.queue_size!r})"
            after.append(f"config.learners(learner_class={queued})  # Oldest first, drop oldest.")
    else:
        imports |= {("trainer.job.wiring", "complete"), ("trainer.spec.model", "Spec")}
        before = ["# Run it from the folder of its code package.\n"] * bool(names_in(spec))
        after = [f"complete(config, Spec({pprint.pformat(spec.to_data(), sort_dicts=False)}))"]
    if spec.mapping:
        imports |= {("trainer.spec.mapping", "Mapping"), ("trainer.spec.mapping", "Rule")}
        drawn_by = calls.get("debugging", {}).get("seed", 0)
        calls.setdefault("multi_agent", {}).update(modules_and_mapping(spec, drawn_by))
    lines = [
        repr(f"{spec.name}. Made by rlweb."),
        "\nimport math\nfrom collections import deque\n\nimport ray",
        *(f"from {module} import {name}" for module, name in sorted(imports)),
        "",
        *before,
        f"config = (\n    {row.name}Config()",
        *(_call(section, arguments) for section, arguments in calls.items()),
        ")",
        *after,
    ]
    return "\n".join(lines) + "\n" + _loop(spec)


def _written_out(
    spec: Spec,
    agents: Sequence[Agent],
    calls: dict[str, dict[str, Any]],
    imports: set[tuple[str, str]],
) -> tuple[list[str], list[str]]:
    """The lines before and after the config. It adds to `calls` and `imports`."""
    before, after = [], []
    connectors = connectors_of(spec, agents)
    for section, argument, pieces in (
        ("env_runners", "env_to_module_connector", connectors.for_runners),
        ("learners", "learner_connector", connectors.for_learners),
    ):
        if pieces:
            imports |= {(each.module, each.name) for each in pieces}
            before.append(f"\ndef {argument}(*_):\n    return {_listed(pieces)}\n\n")
            calls.setdefault(section, {})[argument] = _Code(argument)
    if connectors.lookback > spec.effective("env_runners.episode_lookback_horizon"):
        calls["env_runners"]["episode_lookback_horizon"] = connectors.lookback

    if registry.needs_registering(spec.env):
        imports |= {("ray.tune", "register_env"), ("trainer.envs.adapters", "make_for_rllib")}
        creator = f"lambda env_config: make_for_rllib({spec.env!r}, env_config)"
        before.append(f"register_env({spec.env!r}, {creator})\n")
    if spec.mapping:
        imports |= {("trainer.spec.fitting", "give_modules_spaces")}
        imports |= {("trainer.envs.agents", "agents_in"), ("trainer.envs.registry", "make")}
        in_game = "agents_in(make(config.env, config.env_config))"
        through = "env_to_module_connector()" if connectors.for_runners else "[]"
        after.append(f"give_modules_spaces(config, {in_game}, {through})")
    if spec.is_offline:
        makes = "trainer.envs.registry" if registry.needs_registering(spec.env) else "gymnasium"
        imports.add((makes, "make"))
        stars = "**" * (makes == "gymnasium")
        after.append(f"env = make(config.env, {stars}config.env_config)")
        after.append("config.environment(observation_space=env.observation_space)")
        after.append("config.environment(action_space=env.action_space)")
    return before, after


def _listed(connectors: Sequence[Connector]) -> str:
    return f"[{', '.join(f'{each.name}({_arguments(each.arguments)})' for each in connectors)}]"


def _arguments(arguments: dict[str, Any], between: str = ", ") -> str:
    return between.join(f"{name}={value!r}" for name, value in arguments.items())


def _call(section: str, arguments: dict[str, Any]) -> str:
    if len(line := f"    .{section}({_arguments(arguments)})") <= 100:
        return line
    each_on_a_line = _arguments(arguments, ",\n        ")
    return f"    .{section}(\n        {each_on_a_line},\n    )"


def _loop(spec: Spec) -> str:
    played = "evaluation/env_runners" if spec.is_offline else "env_runners"
    loop = _LOOP.format(played=played, steps=ALGORITHMS[spec.algorithm].steps_metric)
    conditions = []
    for metric, low, high in (stopping.bounds(*each) for each in spec.stop.items()):
        name = _NEAREST_IN_RLLIB.get(metric, metric)
        name = name.replace("module_return_mean/", "env_runners/module_episode_returns_mean/")
        value = _VARIABLES.get(metric) or f"metrics.get({name!r}, math.nan)"
        conditions.append(f"{value} >= {low!r}" if high == math.inf else f"{value} <= {high!r}")
    return f"{loop}        if {' or '.join(conditions)}:\n{_END}" if conditions else loop
