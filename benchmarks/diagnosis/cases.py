"""The runs: sound ones, and the same with one fault each.

The thresholds were chosen on `CALIBRATION`. `SCORED` has other environments and other seeds.
"""

from dataclasses import dataclass, field
from typing import Any

from tests.installation import preset
from trainer.spec.paths import changed

ENV = "environment.env"
_LOCAL = {"env_runners.num_env_runners": 0}


@dataclass(frozen=True)
class Setup:
    """A preset, with changes that leave it sound."""

    slug: str
    changes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Fault:
    kind: str
    """The finding that names it."""
    setups: str
    """The names of those that it is planted in."""
    changes: dict[str, Any]


def _wrapper(name: str, **args: Any) -> dict[str, Any]:
    return {"code.wrappers": [{"name": f"faults.{name}", "args": args}]}


def _sac_rates(rate: float) -> dict[str, Any]:
    return {"training.actor_lr": rate, "training.critic_lr": rate}


_ACROBOT = {ENV: "Acrobot-v1", "stop.return": -90}
_BALANCING = {ENV: "InvertedPendulum-v5", "stop.return": 500}
SCORED = {
    "ppo": Setup("ppo-cartpole"),
    "ppo-continuous": Setup("ppo-pendulum"),
    "ppo-several": Setup("ppo-speaker-listener"),
    "appo": Setup("appo-cartpole", _LOCAL),
    "dqn": Setup("dqn-cartpole"),
    "sac": Setup("sac-pendulum"),
}
CALIBRATION = {
    "ppo": Setup("ppo-acrobot", {"stop.env_steps": 300_000}),
    "ppo-continuous": Setup("ppo-inverted-pendulum", {"stop.env_steps": 300_000}),
    "ppo-several": Setup(
        "ppo-speaker-listener",
        {
            ENV: "pettingzoo:mpe/simple_reference-v3",
            "mapping": [{"agents": "agent_*", "module": "shared"}],
            "stop.return": None,
            "stop.env_steps": 100_000,
        },
    ),
    "appo": Setup(
        "appo-cartpole",
        _LOCAL | _BALANCING | {"training.entropy_coeff": 0.01, "stop.env_steps": 500_000},
    ),
    "dqn": Setup("dqn-cartpole", _ACROBOT | {"stop.env_steps": 120_000}),
    "sac": Setup("sac-pendulum", _BALANCING | {"stop.env_steps": 16_000}),
}
_MODEL = "rl_module.model_config"
FAULTS = {
    "default value clip": Fault(
        "value-clipped", "ppo ppo-continuous", {"training.vf_clip_param": 10}
    ),
    "tiny value clip": Fault("value-clipped", "ppo-several", {"training.vf_clip_param": 0.1}),
    "lr 0.3": Fault("update-too-large", "ppo ppo-several appo dqn", {"training.lr": 0.3}),
    "rates 0.3": Fault("update-too-large", "sac", _sac_rates(0.3)),
    "40 epochs, no clip": Fault(
        "update-too-large",
        "ppo-continuous",
        {"training.num_epochs": 40, "training.clip_param": 10, "training.use_kl_loss": False},
    ),
    "lr 1e-7": Fault("update-too-small", "ppo ppo-several appo dqn", {"training.lr": 1e-7}),
    "rates 1e-7": Fault("update-too-small", "sac", _sac_rates(1e-7)),
    "gradients clipped away": Fault(
        "update-too-small", "ppo-continuous", {"training.grad_clip": 1e-12}
    ),
    "entropy with the wrong sign": Fault(
        "entropy-collapsed",
        "ppo ppo-continuous",
        {"code.learner": {"name": "faults.EntropyWithTheWrongSign"}},
    ),
    "no value loss": Fault(
        "critic-not-learning", "ppo-continuous appo", {"training.vf_loss_coeff": 0}
    ),
    "observations times 1,000": Fault(
        "observation-scale",
        "ppo ppo-several appo sac",
        _wrapper("scaled_observations", factor=1000),
    ),
    "one feature times 10,000": Fault(
        "observation-scale",
        "ppo-continuous dqn",
        _wrapper("scaled_observations", factor=10_000, features=1),
    ),
    "observations times 0.0001": Fault(
        "observation-scale", "ppo", _wrapper("scaled_observations", factor=1e-4)
    ),
    "rewards times 1,000": Fault(
        "reward-scale",
        "ppo appo dqn sac",
        _wrapper("scaled_rewards", factor=1000) | {"stop.return": None},
    ),
    "rewards times 0.0001": Fault(
        "reward-scale", "sac", _wrapper("scaled_rewards", factor=1e-4) | {"stop.return": None}
    ),
    "rewards lost": Fault(
        "no-reward", "ppo dqn", _wrapper("scaled_rewards", factor=0) | {"stop.return": None}
    ),
    "no target network": Fault(
        "q-diverging",
        "dqn",
        {
            "training.target_network_update_freq": 1,
            "training.double_q": False,
            "training.n_step": 1,
            "training.lr": 0.005,
        },
    ),
    "negative biases": Fault(
        "dead-units",
        "ppo-continuous dqn",
        {
            f"{_MODEL}.fcnet_activation": "relu",
            f"{_MODEL}.fcnet_bias_initializer": "constant_",
            f"{_MODEL}.fcnet_bias_initializer_kwargs": {"val": -5},
        },
    ),
    "entropy_coeff 1": Fault("actions-saturated", "ppo-continuous", {"training.entropy_coeff": 1}),
    "rare broadcasts": Fault("stale-samples", "appo", {"training.broadcast_interval": 300}),
    "actions ignored": Fault("no-better-than-random", "ppo sac", _wrapper("IgnoredActions")),
    "actions ignored from 30,000 steps": Fault(
        "collapsed", "ppo", _wrapper("IgnoredActions", after=1000)
    ),
}


def spec_of(setup: Setup, seed: int, fault: Fault | None = None) -> dict[str, Any]:
    spec = changed(preset(setup.slug, seed=seed), setup.changes)
    return changed(spec, fault.changes) if fault else spec
