"""A spec whose values have been checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trainer.envs.recipe import Recipe
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.catalog import settings_of
from trainer.spec.checkpoints import Checkpointing
from trainer.spec.code import Code
from trainer.spec.mapping import Rule
from trainer.spec.paths import values_of

KEYS = ("name", "algorithm", "code", "config", "observations", "mapping", "stop", "checkpoints")


@dataclass(frozen=True)
class Spec:
    data: Mapping[str, Any]

    def to_data(self) -> dict[str, Any]:
        return {key: self.data[key] for key in KEYS if self.data.get(key)}

    @cached_property
    def values(self) -> dict[str, Any]:
        """What the spec gives, by path."""
        return values_of(self.data)

    def get(self, path: str, default: Any = None) -> Any:
        return self.values.get(path, default)

    def effective(self, path: str) -> Any:
        """The value that RLlib will use, or None if the algorithm does not read that setting."""
        setting = settings_of(self.algorithm).get(path)
        return self.get(path, setting.default) if setting and not setting.ignored else None

    @property
    def name(self) -> str:
        return self.data["name"]

    @property
    def algorithm(self) -> str:
        return self.data["algorithm"]

    @property
    def is_offline(self) -> bool:
        return ALGORITHMS[self.algorithm].offline

    @property
    def env(self) -> str:
        return self.values["environment.env"]

    @property
    def env_config(self) -> dict[str, Any]:
        return self.get("environment.env_config", {})

    @property
    def code(self) -> Code:
        return Code(self.data.get("code", {}))

    @property
    def recipe(self) -> Recipe:
        size = self.get("observations.atari_size", 84) if self.get("observations.atari") else 0
        return Recipe(self.env, size, self.code.named("wrappers"))

    @property
    def stop(self) -> dict[str, Any]:
        return self.data.get("stop", {})

    @property
    def checkpoints(self) -> Checkpointing:
        return Checkpointing(**self.data.get("checkpoints", {}))

    @cached_property
    def mapping(self) -> tuple[Rule, ...]:
        return tuple(map(Rule.from_data, self.data.get("mapping", ())))

    @property
    def modules(self) -> list[str]:
        """Empty for a single agent."""
        mapped = dict.fromkeys(module for rule in self.mapping for module in rule.weights)
        return self.get("multi_agent.policies") or list(mapped)
