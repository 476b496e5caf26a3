"""The algorithms on offer. One more is one more row."""

import importlib
import logging
import threading
from dataclasses import dataclass
from typing import Any

# Two threads that import different algorithms at once can deadlock in RLlib's circular imports.
_importing = threading.Lock()


@dataclass(frozen=True)
class Algorithm:
    name: str
    summary: str
    first: tuple[str, ...]
    """The `training` settings that the editor shows without being asked."""
    unused: tuple[str, ...] = ()
    """The `training` settings that it accepts and never reads."""
    actions: tuple[str, ...] = ("Box", "Discrete", "MultiDiscrete", "Dict", "Tuple")

    def new_config(self) -> Any:
        with _importing:
            module = importlib.import_module(f"ray.rllib.algorithms.{self.name.lower()}")
        return getattr(module, f"{self.name}Config")()


_BATCH = ("gamma", "train_batch_size_per_learner")
_LOSS = ("entropy_coeff", "vf_loss_coeff")
_REPLAY = ("n_step", "target_network_update_freq", "num_steps_sampled_before_learning_starts")
_EPOCHS = ("num_epochs", "minibatch_size", "shuffle_batch_per_epoch")

ALGORITHMS = {
    each.name: each
    for each in (
        Algorithm(
            "PPO",
            "On-policy, and the usual first choice.",
            first=("lr", *_BATCH, "minibatch_size", "num_epochs", "lambda_", "clip_param", *_LOSS),
        ),
        Algorithm(
            "APPO",
            "PPO's loss, with sampling and learning side by side.",
            first=("lr", *_BATCH, "clip_param", *_LOSS),
        ),
        Algorithm(
            "IMPALA",
            "Asynchronous actor-critic, for many env runners.",
            first=("lr", *_BATCH, *_LOSS),
        ),
        Algorithm(
            "DQN",
            "Off-policy, for discrete actions.",
            first=("lr", *_BATCH, "epsilon", *_REPLAY),
            unused=_EPOCHS,
            actions=("Discrete",),
        ),
        Algorithm(
            "SAC",
            "Off-policy, for continuous control.",
            first=("actor_lr", "critic_lr", "alpha_lr", *_BATCH, "tau", *_REPLAY),
            unused=_EPOCHS,
            actions=("Box", "Discrete"),
        ),
    )
}


def load_rllib() -> None:
    """Import RLlib now, for a process that only checks specs and should answer at once."""
    for algorithm in ALGORITHMS.values():
        algorithm.new_config()
    # What RLlib has to say about a spec reaches the user as that spec's problems.
    logging.getLogger("ray").setLevel(logging.ERROR)
    logging.getLogger("ray.rllib").setLevel(logging.ERROR)
