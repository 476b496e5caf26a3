"""A spec whose values have been checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainer.spec.mapping import Rule


@dataclass(frozen=True)
class Spec:
    name: str
    algorithm: str
    config: dict[str, dict[str, Any]]
    mapping: tuple[Rule, ...]
    stop: dict[str, float]

    def get(self, path: str, default: Any = None) -> Any:
        """The value given for a setting, such as `training.lr`."""
        value: Any = self.config
        for key in path.split("."):
            if key not in value:
                return default
            value = value[key]
        return value

    @property
    def env(self) -> str:
        return self.config["environment"]["env"]

    @property
    def env_config(self) -> dict[str, Any]:
        return self.get("environment.env_config", {})

    @property
    def modules(self) -> list[str]:
        """Empty for a single agent."""
        mapped = dict.fromkeys(module for rule in self.mapping for module in rule.weights)
        return self.get("multi_agent.policies") or list(mapped)

    def to_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "name": self.name,
            "algorithm": self.algorithm,
            "config": self.config,
        }
        if self.mapping:
            data["mapping"] = [rule.to_data() for rule in self.mapping]
        if self.stop:
            data["stop"] = self.stop
        return data

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Spec":
        """The reverse of `to_data`. Anything else goes through `checking.check`."""
        rules = tuple(Rule.from_data(each) for each in data.get("mapping", ()))
        return cls(data["name"], data["algorithm"], data["config"], rules, data.get("stop", {}))


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values by path, as a spec's `config`."""
    config: dict[str, Any] = {}
    for path, value in values.items():
        *parents, name = path.split(".")
        level = config
        for parent in parents:
            level = level.setdefault(parent, {})
        level[name] = value
    return config
