"""The five probes, and the step of the reasoning that each one tests. The server reads this too."""

from dataclasses import dataclass

from trainer.algorithms.adapter import Adapter

_ALGORITHMS = ("PPO", "APPO", "IMPALA", "DQN", "SAC", "TQC")

GAMMA = 0.5
"""The probes' discount. It is far from 1, so that a missing discount shows."""


@dataclass(frozen=True)
class Probe:
    name: str
    title: str
    task: str
    step: str
    """What is broken if it fails, given that the earlier probes have passed."""
    hint: str
    episodes: tuple[tuple[int, ...], ...]
    """The episodes that it draws from, each as its observations: 0 or 1, for A or B."""
    rewards: tuple[int, ...]
    """The last reward of each episode. With `rewards_actions`, it is that of an odd action."""
    rewards_actions: bool = False

    @property
    def length(self) -> int:
        return len(self.episodes[0])


PROBES = {
    probe.name: probe
    for probe in (
        Probe(
            "constant-reward",
            "A constant reward",
            "One observation, one step, and a reward of 1.",
            "the value loss or the optimizer",
            "Look at the value loss's sign and target, at whether it stops at the end of an "
            "episode, and at whether the optimizer has the critic's parameters and takes its step. "
            "A Learner that rescales its value targets on purpose fails here too.",
            episodes=((0,),),
            rewards=(1,),
        ),
        Probe(
            "observed-reward",
            "A reward that depends on the observation",
            "One step, with a reward of 1 after observation A and -1 after B.",
            "backpropagation from the observation",
            "Look for an encoder that is detached or in no optimizer, an observation that is lost "
            "on its way, and values and targets whose shapes broadcast.",
            episodes=((0,), (1,)),
            rewards=(1, -1),
        ),
        Probe(
            "delayed-reward",
            "A delayed reward",
            f"Two steps, A and then B, with a reward of 1 at the end and a gamma of {GAMMA}.",
            "discounting",
            "Look at whether the value targets use training.gamma, bootstrap from the next "
            "observation, and come from a target network that is updated.",
            episodes=((0, 1),),
            rewards=(1,),
        ),
        Probe(
            "right-action",
            "One right action",
            "One observation and one step. Half of the actions are rewarded.",
            "the advantages or the policy update",
            "Look at the signs of the advantages and the policy loss, at whether that loss "
            "reaches the actor's parameters, and at which action each reward is credited to.",
            episodes=((0,),),
            rewards=(1,),
            rewards_actions=True,
        ),
        Probe(
            "observed-action",
            "A right action for each observation",
            "One step. The actions that are rewarded after A are punished after B.",
            "batching, or the policy's use of the observation",
            "Look for columns that are shuffled or shifted against each other, a mean over the "
            "batch, and an actor that does not see the observation.",
            episodes=((0,), (1,)),
            rewards=(1, -1),
            rewards_actions=True,
        ),
    )
}


def why_not_probed(adapter: Adapter) -> str:
    """Returns why an algorithm cannot be probed, or "" if it can."""
    if adapter.offline:
        return f"{adapter.name} learns from a data set, and so would never meet a probe's rewards."
    if adapter.name not in _ALGORITHMS:
        return (
            "The probes must shorten an algorithm's training and read its values. They can do so "
            f"for {', '.join(_ALGORITHMS)}, and for any that is built on one of these."
        )
    return ""
