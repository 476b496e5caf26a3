"""A spec as a Python script that trains with RLlib alone, and `trainer` for what RLlib lacks.

Every value is written by `repr`, so that nothing a user typed becomes code.
"""

import math
import pprint
from collections.abc import Sequence
from typing import Any

from trainer.envs import registry
from trainer.envs.agents import Agent
from trainer.spec.blocks import stopping
from trainer.spec.building.datasets import DataSets
from trainer.spec.building.rllib_config import section_calls
from trainer.spec.fitting import modules_and_mapping, needs_fitting
from trainer.spec.model import Spec
from trainer.spec.observations import Connector, connectors_of
from trainer.spec.opponents import WIN_RATE

_SEEDING = '''
def seed_environments(*, env_runner, **_):
    """RLlib adds the runner's index and the environment's to the seed, so their streams overlap."""
    config = env_runner.config
    if config.seed is not None:
        runner = f"{'e' if config.in_evaluation else ''}{env_runner.worker_index}"
        stream = Random(f"{config.seed}/{runner}/1/environments")
        env_runner._seed = stream.randrange(2**31 - 2**20)


def stop_reseeding(*, env_runner, **_):
    env_runner._seed = None

'''
_LOOP = """
if __name__ == "__main__":
    ray.init()
    algorithm = config.build_algo()
    # RLlib's own means start afresh at each iteration. These span the latest episodes.
    size = config.metrics_num_episodes_for_smoothing
    windows = {{"return_mean": deque(maxlen=size), "length_mean": deque(maxlen=size)}}
    while True:
        metrics = flatten_dict(algorithm.train())
        if (episodes := metrics.get("{played}/num_episodes", 0)) > 0:
            for name, key in zip(windows, ("episode_return_mean", "episode_len_mean")):
                windows[name].extend([metrics[f"{played}/{{key}}"]] * int(episodes))
        metrics |= {{name: sum(window) / len(window) for name, window in windows.items() if window}}
        filling = [name for name, window in windows.items() if len(window) < size]
"""
_LOOP_WITH_RESULTS = """
if __name__ == "__main__":
    ray.init()
    algorithm = config.build_algo()
    # RLlib has no such mean as this run stops on. Results takes it from the recorded episodes.
    spec = Spec({spec}, {agents!r})
    results = Results(
        config.metrics_num_episodes_for_smoothing,
        config.evaluation_interval,
        spec.adapter,
        spec=spec,
    )
    while True:
        *_, latest = results.events(algorithm.train())
        metrics, filling = dict(latest.metrics), latest.filling
"""
_PROGRESS = """        env_steps = metrics.get({steps!r}, 0)
        mean = metrics.get("return_mean", math.nan)
        print(f"{{algorithm.iteration}}: {{env_steps:,.0f}} steps, return {{mean:.4g}}")
"""
_END = """        # A mean counts only once its window is full.
        settled = {{name: value for name, value in metrics.items() if name not in filling}}
        if {conditions}:
            break
    print("Saved to", algorithm.save_to_path())
    algorithm.stop()
"""
_ONLY_IN_RESULTS = ("module_return_mean/", "info_mean/", "self_play/win_rate", WIN_RATE)
_NEAREST_IN_RLLIB = {
    "iteration": "training_iteration",
    "wall_time": "time_total_s",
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
    """Returns the script's text. A `seed` takes the place of the spec's."""
    adapter, calls = spec.adapter, section_calls(spec, seed, datasets)
    imports, start = {(adapter.module, adapter.config_class)}, f"{adapter.config_class}()"
    data = pprint.pformat(spec.to_data(), sort_dicts=False)
    if spec.code.one("algorithm"):
        imports, start = {("trainer.job.own_algorithm", "default_config")}, "default_config(spec)"
    if _needs_results(spec):
        imports |= {("trainer.job.episodes", "EpisodeRecorder"), ("trainer.job.results", "Results")}
        imports |= {("trainer.spec.model", "Spec")}
        calls["callbacks"] = {"callbacks_class": _Code("EpisodeRecorder")}
    else:
        imports |= {("collections", "deque"), ("ray.tune.utils", "flatten_dict")}
    if adapter.asynchronous and not spec.effective("reporting.min_sample_timesteps_per_iteration"):
        # RLlib would count iterations in which nothing was sampled.
        calls.setdefault("reporting", {})["min_sample_timesteps_per_iteration"] = 1
    is_plain = not (
        spec.code_names or spec.recipe.atari_size or spec.get("modules") or spec.self_play
    )
    if is_plain and not spec.mapping and not needs_fitting(spec, agents):
        before, after = _written_out(spec, agents, calls, imports)
        if spec.drops_oldest:
            imports.add(("trainer.queueing.learner", "with_queue"))
            queued = f"with_queue(config.learner_class, {spec.queue_size!r})"
            after.append(f"config.learners(learner_class={queued})  # Oldest first, drop oldest.")
    else:
        imports |= {("trainer.job.wiring", "complete"), ("trainer.spec.model", "Spec")}
        before = ["# Run it from the folder of its code package.\n"] if spec.code_names else []
        before.append(f"spec = Spec({data})\n")
        after = ["complete(config, spec)"]
    if spec.mapping:
        imports |= {("trainer.spec.mapping", "Mapping"), ("trainer.spec.mapping", "Rule")}
        drawn_by = calls.get("debugging", {}).get("seed", 0)
        calls.setdefault("multi_agent", {}).update(modules_and_mapping(spec, drawn_by))
    lines = [
        repr(f"{spec.name}. Made by rlweb."),
        "\nimport math\n\nimport ray",
        *(f"from {module} import {name}" for module, name in sorted(imports)),
        "",
        *before,
        f"config = (\n    {start}",
        *(_call(section, arguments) for section, arguments in calls.items()),
        ")",
        *after,
    ]
    return "\n".join(lines) + "\n" + _loop(spec, agents)


def _written_out(
    spec: Spec,
    agents: Sequence[Agent],
    calls: dict[str, dict[str, Any]],
    imports: set[tuple[str, str]],
) -> tuple[list[str], list[str]]:
    """Returns the lines before and after the config, and adds to `calls` and `imports`."""
    before, after = [_SEEDING], []
    imports.add(("random", "Random"))
    hooks = {"on_environment_created": "seed_environments", "on_sample_end": "stop_reseeding"}
    calls.setdefault("callbacks", {}).update({hook: _Code(name) for hook, name in hooks.items()})
    connectors = connectors_of(spec, agents)
    for section, argument, pieces in (
        ("env_runners", "env_to_module_connector", connectors.for_runners),
        ("learners", "learner_connector", connectors.for_learners),
    ):
        if pieces:
            imports |= {(piece.module, piece.name) for piece in pieces}
            before.append(f"\ndef {argument}(*_):\n    return {_listed(pieces)}\n\n")
            calls.setdefault(section, {})[argument] = _Code(argument)
    if connectors.lookback > spec.effective("env_runners.episode_lookback_horizon"):
        calls["env_runners"]["episode_lookback_horizon"] = connectors.lookback

    if registry.needs_registering(spec.env):
        imports |= {("ray.tune", "register_env"), ("trainer.envs.adapters", "make_for_rllib")}
        creator = f"lambda env_config: make_for_rllib({spec.env!r}, env_config)"
        before.append(f"register_env({spec.env!r}, {creator})\n")
    if spec.is_offline:
        makes = "trainer.envs.registry" if registry.needs_registering(spec.env) else "gymnasium"
        imports.add((makes, "make"))
        stars = "**" if makes == "gymnasium" else ""
        after.append(f"env = make(config.env, {stars}config.env_config)")
        after.append("config.environment(observation_space=env.observation_space)")
        after.append("config.environment(action_space=env.action_space)")
    return before, after


def _listed(connectors: Sequence[Connector]) -> str:
    calls = (f"{connector.name}({_arguments(connector.arguments)})" for connector in connectors)
    return f"[{', '.join(calls)}]"


def _arguments(arguments: dict[str, Any], between: str = ", ") -> str:
    return between.join(f"{name}={value!r}" for name, value in arguments.items())


def _call(section: str, arguments: dict[str, Any]) -> str:
    if len(line := f"    .{section}({_arguments(arguments)})") <= 100:
        return line
    each_on_a_line = _arguments(arguments, ",\n        ")
    return f"    .{section}(\n        {each_on_a_line},\n    )"


def _needs_results(spec: Spec) -> bool:
    return spec.get(stopping.METRIC, "").startswith(_ONLY_IN_RESULTS)


def _loop(spec: Spec, agents: Sequence[Agent]) -> str:
    if _needs_results(spec):
        data = pprint.pformat(spec.to_data(), sort_dicts=False)
        loop = _LOOP_WITH_RESULTS.format(spec=data, agents=tuple(agent.name for agent in agents))
    else:
        loop = _LOOP.format(played="evaluation/env_runners" if spec.is_offline else "env_runners")
    names = _NEAREST_IN_RLLIB | {"env_steps": spec.adapter.steps_metric}
    loop += _PROGRESS.format(steps=names["env_steps"])
    conditions = []
    for metric, low, high in (stopping.bounds(*condition) for condition in spec.stop.items()):
        value = f"settled.get({names.get(metric, metric)!r}, math.nan)"
        conditions.append(f"{value} >= {low!r}" if high == math.inf else f"{value} <= {high!r}")
    return loop + _END.format(conditions=" or ".join(conditions)) if conditions else loop
