"""A replay buffer that keeps, evicts and draws as RLlib's does, but hands out a batch of arrays."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from ray.rllib.utils import replay_buffers
from ray.rllib.utils.typing import EpisodeType

from trainer.fast import columns
from trainer.fast.parts import StepAside
from trainer.fast.replay.counts import Counts
from trainer.fast.replay.steps import Draw, Steps

_KINDS = (
    replay_buffers.EpisodeReplayBuffer,
    replay_buffers.PrioritizedEpisodeReplayBuffer,
    replay_buffers.MultiAgentEpisodeReplayBuffer,
    replay_buffers.MultiAgentPrioritizedEpisodeReplayBuffer,
)


@dataclass
class StoredEpisode:
    number: int
    env_steps: int = 0
    agents: dict[Any, tuple[str, list[int]]] = field(default_factory=dict)
    """Each agent's module, and the rows of its observations in that module's steps."""


class ArrayBuffer:
    def __init__(self, rllibs: Any) -> None:
        """Takes its settings, its random numbers and its metrics from RLlib's buffer."""
        if type(rllibs) not in _KINDS:
            raise StepAside(f"The replay buffer is a {type(rllibs).__name__}.")
        if patched := [
            name for name in vars(rllibs) if callable(getattr(type(rllibs), name, None))
        ]:
            raise StepAside(f"The replay buffer has its own {patched[0]}.")
        self.rllibs = rllibs
        self.alpha: float | None = getattr(rllibs, "_alpha", None)
        self.steps: dict[str, Steps] = {}
        self.episodes: OrderedDict[str, StoredEpisode] = OrderedDict()
        self.env_steps = self.env_steps_added = self.agent_steps_added = self.episodes_added = 0
        self.counts = Counts()

    def get_num_timesteps(self, module_id: str | None = None) -> int:
        if module_id and isinstance(self.rllibs, replay_buffers.MultiAgentEpisodeReplayBuffer):
            return self.steps[module_id].count if module_id in self.steps else 0
        return self.env_steps

    def get_added_timesteps(self) -> int:
        return self.env_steps_added

    def get_added_agent_timesteps(self) -> int:
        return self.agent_steps_added

    def add(self, episodes: list[EpisodeType]) -> None:
        for episode in episodes:
            self.store(episode)
        self.evict_to_capacity()

    def evict_to_capacity(self) -> None:
        while self.env_steps > self.rllibs.capacity and len(self.episodes) > 1:
            self._evict_oldest()

    def store(self, episode: EpisodeType) -> None:
        """Adds an episode's next chunk, and evicts nothing."""
        if (stored := self.episodes.get(episode.id_)) is None:
            stored = self.episodes[episode.id_] = StoredEpisode(self.episodes_added)
            self.episodes_added += 1
            self.counts.added.episodes += 1
        length = len(episode)
        stored.env_steps += length
        self.env_steps += length
        self.env_steps_added += length
        self.counts.added.env_steps += length
        for agent, part in columns.parts_by_agent(episode).items():
            steps, is_new = len(part), agent not in stored.agents
            if is_new and not steps:
                continue
            module, rows = stored.agents.setdefault(agent, (columns.module_of(part), []))
            if module not in self.steps:
                observations, actions = map(columns.steps_in, (part.observations, part.actions))
                self.steps[module] = Steps(observations, actions, self.alpha)
            self.steps[module].add(part, rows, stored.number)
            self.agent_steps_added += steps
            self.counts.added.count_agent(agent, module, steps, episodes=is_new)

    def _evict_oldest(self) -> None:
        _, stored = self.episodes.popitem(last=False)
        self.env_steps -= stored.env_steps
        self.counts.evicted.episodes += 1
        self.counts.evicted.env_steps += stored.env_steps
        for agent, (module, rows) in stored.agents.items():
            self.steps[module].remove(rows)
            self.counts.evicted.count_agent(agent, module, len(rows) - 1, episodes=1)

    def draw(self, module: str, size: int, n_step: Any, gamma: float, beta: float) -> Draw:
        """Draws one module's batch.

        Near an episode's end, RLlib's plain buffer for one agent takes the steps that are left,
        and its others draw again. Where it does, it goes on to bootstrap from a terminal state,
        with the discount of all n steps. This buffer gives the steps that were taken.
        """
        shortens = type(self.rllibs) is replay_buffers.EpisodeReplayBuffer
        steps = self.steps[module]
        draw = steps.draw(self.rllibs.rng, size, n_step, gamma, beta, shortens=shortens)
        self.counts.count_draw(module, draw, steps.episode[draw.rows])
        return draw

    def reduce_metrics(self) -> dict[str, Any]:
        counts, self.counts = self.counts, Counts()
        return counts.reduce(self.rllibs, len(self.episodes), self.env_steps)
