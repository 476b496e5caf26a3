"""A multi-agent environment's own account of an episode.

RLlib's episodes leave out a reward paid on or before an agent's first observation, and forget an
agent soon after it has left.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import gymnasium


@dataclass
class Account:
    """By agent. Times are env steps since the reset."""

    joined: dict[Any, int] = field(default_factory=dict)
    infos: dict[Any, Any] = field(default_factory=dict)
    """The latest."""
    paid: defaultdict[Any, float] = field(default_factory=lambda: defaultdict(float))
    left: dict[Any, int] = field(default_factory=dict)
    steps: int = 0


class Ledger(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.account = Account()

    def reset(self, **options: Any) -> Any:
        first: Any = self.env.reset(**options)
        self.account = Account(dict.fromkeys(first[0], 0), dict(first[1]))
        return first

    def step(self, action: Any) -> Any:
        outcome: Any = self.env.step(action)
        try:
            self._note(*outcome)
        except (TypeError, AttributeError):
            if len(outcome) == 5 and all(isinstance(each, dict) for each in outcome):
                raise  # Else its form is wrong, which the caller says more clearly.
        return outcome

    def _note(self, seen: Any, rewards: Any, terminated: Any, truncated: Any, infos: Any) -> None:
        account = self.account
        account.steps += 1
        account.infos.update(infos)
        for agent in seen:
            account.joined.setdefault(agent, account.steps)
        for agent, reward in rewards.items():
            if agent != "__all__":
                account.paid[agent] += float(reward)
        for flags in (terminated, truncated):
            for agent, is_done in flags.items():
                if is_done:
                    account.left.setdefault(agent, account.steps)
