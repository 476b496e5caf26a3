"""A spec's own mapping function and evaluation function, as RLlib calls them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ray.rllib.algorithms import Algorithm
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EVALUATION_RESULTS
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from trainer import seeds
from trainer.envs.agents import Agent, are_several
from trainer.envs.interfaces import AgentID
from trainer.job.results import EPISODES_KEY
from trainer.report.numbers import flatten_numbers
from trainer.spec.model import Spec
from trainer.user_code import CodeError, Named

DRAWS = 200
"""How often a mapping function is asked about an agent, since it may draw the module."""
_RETURNED = "rlweb_returned"


@dataclass
class MappingFunction:
    """RLlib's `policy_mapping_fn`. For a module that it lacks, RLlib's own error is a KeyError."""

    named: Named
    modules: Sequence[str]

    def __call__(self, agent: AgentID, episode: MultiAgentEpisode, **_: object) -> str:
        module = self.named.load()(agent, episode, **self.named.args)
        if not isinstance(module, str) or module not in self.modules:
            raise CodeError(
                f"{self.named.name} gives {module!r} for the agent {agent}, and the modules are "
                f"{', '.join(self.modules) or 'not given'}. List it in multi_agent.policies."
            )
        return str(module)


def with_drawn_modules(spec: Spec, agents: Sequence[Agent]) -> Spec:
    """Returns the spec with the modules that its function gives each agent, in empty episodes.

    They decide each module's spaces. Where all agents have the same, the function need not tell.
    """
    named = spec.code.one("mapping")
    if named is None or spec.drawn is not None or not are_several(agents):
        return spec
    function = MappingFunction(named, spec.modules)
    are_alike = all(agent.is_like(agents[0]) for agent in agents)
    episodes = [MultiAgentEpisode(episode_id(seed)) for seed in range(DRAWS)]
    try:
        drawn = {a.name: {function(a.id, episode) for episode in episodes} for a in agents}
    except Exception as error:  # It may read what only a real episode holds.
        if isinstance(error, CodeError) or not are_alike:
            raise
        drawn = {agent.name: set() for agent in agents}
    missed = set(spec.modules).difference(*drawn.values())
    if missed and not are_alike:
        raise CodeError(
            f"In {DRAWS} episodes, {named.name} gave no agent to {', '.join(sorted(missed))}. "
            "The agents' spaces differ, so that module's are unknown."
        )
    return replace(spec, drawn={name: tuple(sorted(own | missed)) for name, own in drawn.items()})


def episode_id(seed: int) -> str:
    """Returns an id of the form that RLlib makes at random."""
    return f"{seeds.derive(seed, 'episode'):032x}"


@dataclass
class EvaluationFunction:
    """RLlib's `custom_evaluation_function`. RLlib drops the metrics that one returns."""

    named: Named

    def __call__(self, algorithm: Algorithm, runners: EnvRunnerGroup) -> tuple[Any, int, int]:
        match self.named.load()(algorithm, runners, **self.named.args):
            case (dict() as metrics, env_steps, agent_steps):
                pass
            case other:
                wanted = "a dict of metrics, its env steps and its agent steps"
                raise CodeError(f"{self.named.name} must return {wanted}, not {other!r:.200}.")
        # Episodes wait in their runner's metrics, if the function has not collected those.
        if runners and (left := list(filter(None, runners.foreach_env_runner(_uncollected)))):
            algorithm.metrics.aggregate(left, key=(EVALUATION_RESULTS, ENV_RUNNER_RESULTS))
        of_runners = algorithm.metrics.peek((EVALUATION_RESULTS, ENV_RUNNER_RESULTS), default={})
        returned = MetricsLogger()  # RLlib refuses what is logged straight into its evaluation's.
        for name, value in flatten_numbers(metrics):
            if name.partition("/")[0] not in (ENV_RUNNER_RESULTS, *of_runners):
                returned.log_value(name, value, window=1)
        algorithm.metrics.aggregate([returned.reduce()], key=EVALUATION_RESULTS)
        # The rest may be media. In the logger it would be pickled into each checkpoint.
        of_rllib = (ENV_RUNNER_RESULTS, *of_runners)
        vars(algorithm)[_RETURNED] = {k: v for k, v in metrics.items() if k not in of_rllib}
        return metrics, int(env_steps), int(agent_steps)


def with_returned(algorithm: Algorithm, result: dict[str, Any]) -> dict[str, Any]:
    """Returns the result with all that an evaluation function has returned since the last call."""
    returned = vars(algorithm).pop(_RETURNED, None)
    if not returned:
        return result
    return result | {EVALUATION_RESULTS: returned | result.get(EVALUATION_RESULTS, {})}


def _uncollected(runner: EnvRunner) -> dict[str, Any] | None:
    return runner.get_metrics() if runner.metrics.peek(EPISODES_KEY, default=[]) else None
