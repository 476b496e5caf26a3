"""The returns that others have published for the presets' tasks."""

from dataclasses import dataclass

from rlweb.runs.models import Run


@dataclass(frozen=True)
class Published:
    """A mean return of training episodes, and the env steps that it was given."""

    value: float
    env_steps: int
    source: str


_RLLIB = "RLlib's pass mark in its tuned example"
_CLEANRL = "CleanRL's result in its documentation of ppo.py"

FIGURES = {
    ("PPO", "CartPole-v1"): Published(450, 300_000, _RLLIB),
    ("DQN", "CartPole-v1"): Published(450, 200_000, _RLLIB),
    ("APPO", "CartPole-v1"): Published(450, 1_000_000, _RLLIB),
    ("IMPALA", "CartPole-v1"): Published(450, 2_000_000, _RLLIB),
    ("PPO", "Pendulum-v1"): Published(-300, 400_000, _RLLIB),
    ("SAC", "Pendulum-v1"): Published(-250, 20_000, _RLLIB),
    ("PPO", "Acrobot-v1"): Published(-86, 500_000, _CLEANRL),
}
"""By algorithm and environment."""


def published_for(run: Run) -> Published | None:
    """Returns the figure for the run's algorithm and environment, if its task is surely that one.

    How it learns may differ. Any code of the user's may change the environment or its rewards,
    and of a run that rlweb did not launch, too little is known.
    """
    figure, spec = FIGURES.get((run.algorithm, run.env)), run.parsed_spec
    if figure is None or not run.is_launched or spec.has_own_code:
        return None
    return None if spec.env_config or spec.get("environment.clip_rewards") else figure
