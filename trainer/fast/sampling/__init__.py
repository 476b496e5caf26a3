"""Sampling that treats a step of all of a runner's environments as one batch.

It gives the episodes, metrics and random draws of RLlib's own `sample`. Resets, failures of an
environment, and the user's connectors and callbacks still go through RLlib's code.
"""

from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.metrics import ENV_STEP_TIMER, RLMODULE_INFERENCE_TIMER

from trainer.fast.parts import StepAside, require_inherited
from trainer.fast.sampling.multi_agent import MultiAgentSampler
from trainer.fast.sampling.sampler import Sampler
from trainer.fast.sampling.single_agent import SingleAgentSampler

_BYPASSED = ("_sample", "_make_on_episode_callback", "_increase_sampled_metrics", "_log_env_steps")


def install(runner: EnvRunner) -> None:
    """Speeds up a built env runner, or raises StepAside and leaves it as it was."""
    if isinstance(vars(runner).get("_sample"), Sampler):
        return
    is_multi_agent = isinstance(runner, MultiAgentEnvRunner)
    require_inherited(
        runner, MultiAgentEnvRunner if is_multi_agent else SingleAgentEnvRunner, *_BYPASSED
    )
    if runner.module is None or runner.config.framework_str != "torch":
        raise StepAside("The env runner has no torch module.")
    runner._sample = MultiAgentSampler(runner) if is_multi_agent else SingleAgentSampler(runner)


def seconds_by_timer(runner: EnvRunner) -> dict[str, float]:
    """Returns the seconds that fast sampling has averaged into RLlib's timers, if it is used."""
    sampler = vars(runner).get("_sample")
    if not isinstance(sampler, Sampler):
        return {}
    return {
        ENV_STEP_TIMER: sampler.tally.timers[ENV_STEP_TIMER].total,
        RLMODULE_INFERENCE_TIMER: sampler.inference_timer.total,
    }
