"""A spec whose values have been checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from trainer import keys
from trainer.algorithms import ALGORITHMS, CUSTOM
from trainer.algorithms.adapter import Adapter
from trainer.envs import external_stub
from trainer.envs.agents import Agent
from trainer.envs.recipe import Recipe
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.blocks import learner_queue
from trainer.spec.blocks.checkpoints import Checkpointing
from trainer.spec.blocks.code import MAPPING, Code, Network
from trainer.spec.blocks.fast_path import FAST_PATH
from trainer.spec.blocks.matchups import Referee
from trainer.spec.blocks.modules import TRAINED, Module
from trainer.spec.blocks.registry import BLOCK_SETTINGS, KEYS
from trainer.spec.blocks.self_play import SelfPlay
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.fields.catalog import EVALUATION, MODEL, PER_MODULE, settings_of
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.mapping import Rule, shares_of, spelt_out
from trainer.spec.paths import values_of
from trainer.user_code import Named

MERGED = ("environment.env_config", EVALUATION)
"""The settings whose overrides RLlib merges, key by key, into what a config already holds."""


def _merged(built: Any, override: Any) -> Any:
    if not (isinstance(built, dict) and isinstance(override, dict)):
        return override
    return built | {key: _merged(built.get(key), value) for key, value in override.items()}


@dataclass(frozen=True)
class Spec:
    data: Mapping[str, Any]
    agent_names: tuple[str, ...] = ()
    """The names of the environment's agents, once they are known."""
    built: BuiltConfig | None = None
    """What its `source` builds, once a job has found that out."""
    drawn: Mapping[str, tuple[str, ...]] | None = None
    """The modules that its mapping function gives each agent, once a job has asked it."""

    def among(self, agents: Iterable[Agent]) -> "Spec":
        return replace(self, agent_names=tuple(agent.name for agent in agents))

    def to_data(self) -> dict[str, Any]:
        """Returns the spec in its usual order, without the keys that are empty."""
        given = ((key, self.data.get(key)) for key in KEYS)
        return {key: value for key, value in given if value or value is False}

    @cached_property
    def values(self) -> dict[str, Any]:
        """What the spec gives, by path, over what its source builds."""
        given = values_of(self.data)
        if self.built is None:
            return given
        built = dict(self.built.values)
        if BATCH in given:
            built.pop(PER_LEARNER, None)  # It would overrule the size that was asked for.
        merged = {path: _merged(built.get(path), given[path]) for path in MERGED if path in given}
        return built | given | merged

    @property
    def has_source(self) -> bool:
        return bool(self.data.get("source"))

    @property
    def is_unread(self) -> bool:
        """Whether no job has yet found out what its source builds."""
        return self.has_source and self.built is None

    @property
    def built_code(self) -> dict[str, str]:
        """By path, the name of each class or function in the config that its source builds."""
        return self.built.code if self.built else {}

    @property
    def has_own_code(self) -> bool:
        """Whether code of the user's runs in its Algorithm, and so may log metrics."""
        return self.has_source or any(self.code.names())

    @property
    def is_multi_agent(self) -> bool:
        return bool(self.built.modules if self.built else self.mapping or self.maps_by_function)

    @property
    def maps_by_function(self) -> bool:
        return bool(self.get(MAPPING))

    @property
    def is_custom(self) -> bool:
        """Whether its Algorithm extends none of RLlib's, so that only a job knows how it learns."""
        return self.data.get("algorithm") == CUSTOM

    def get(self, path: str, default: object = None) -> Any:
        """Returns only what the spec itself sets. `effective` also knows the defaults."""
        return self.values.get(path, default)

    def effective(self, path: str) -> Any:
        """Returns the value that is in force, or None if the algorithm does not read it."""
        if path in BLOCK_SETTINGS:
            return self.get(path, BLOCK_SETTINGS[path].default)
        if self.is_external and path == "env_runners.num_env_runners":
            return 0
        setting = settings_of(self.algorithm).get(path)
        if not setting or setting.ignored:
            return None
        if path in (BATCH, PER_LEARNER):
            learners = self.effective("learners.num_learners") or 1
            usual = settings_of(self.algorithm)[BATCH]
            total = self.get(BATCH, usual.default * (learners if usual.derived else 1))
            return self.get(PER_LEARNER, total // learners) * (learners if path == BATCH else 1)
        return self.get(path, setting.default)

    def is_on(self, path: str) -> bool:
        """Returns whether a switch is on for all modules, or for any one."""
        name = path.rpartition(".")[2]
        networks = (self.module(module).model_config for module in self.named_modules)
        by_module = [*self.module_overrides.values(), *networks]
        return bool(self.effective(path)) or any(values.get(name) for values in by_module)

    @property
    def module_overrides(self) -> dict[str, dict[str, Any]]:
        """The training settings that differ by module, by module and name."""
        return self.get(PER_MODULE) or {}

    def applies(self, path: str) -> bool:
        """Returns whether a value at this path is handed to RLlib.

        A user's own network is given every key of `model_config`.
        """
        setting = settings_of(self.algorithm).get(path)
        if path.startswith(MODEL) and (setting is None or self.code.has_own_network):
            return True
        return setting is not None and not setting.ignored

    @property
    def name(self) -> str:
        return self.data["name"]

    @property
    def algorithm(self) -> str:
        return self.data["algorithm"]

    @property
    def adapter(self) -> Adapter:
        return ALGORITHMS[self.algorithm]

    @property
    def is_offline(self) -> bool:
        return "algorithm" in self.data and self.adapter.offline

    @property
    def env(self) -> str:
        return self.values.get(ENV, "")

    @property
    def env_config(self) -> dict[Any, Any]:
        if self.is_external:
            spaces = {name: self.get(f"external.{name}") for name in external_stub.SPACES}
            return spaces | {"has_masks": self.adapter.masks}
        return keys.decode(self.get("environment.env_config", {}))

    @property
    def is_external(self) -> bool:
        return self.get(ENV) == external_stub.ID

    @property
    def is_asynchronous(self) -> bool:
        """Whether it learns in a thread, behind a queue."""
        return "algorithm" in self.data and self.adapter.asynchronous

    @property
    def has_pipeline(self) -> bool:
        """Whether its learner's queue is metered. A source keeps its own Learner, which is not."""
        return (self.is_asynchronous and not self.has_source) or self.is_external

    @property
    def drops_oldest(self) -> bool:
        is_chosen = self.is_external or self.get(learner_queue.POLICY) == learner_queue.DROP_OLDEST
        return self.is_asynchronous and is_chosen

    @property
    def queue_size(self) -> int:
        return self.get(learner_queue.SIZE, learner_queue.DEFAULT_SIZE)

    @property
    def code(self) -> Code:
        return Code(self.data.get("code", {}))

    @property
    def recipe(self) -> Recipe:
        size = self.get("observations.atari_size", 84) if self.get("observations.atari") else 0
        return Recipe(self.env, size, self.code.named("wrappers"))

    @property
    def code_names(self) -> list[tuple[str, Named]]:
        """The classes and functions that it takes from its package, each with its path."""
        env = self.recipe.own
        return [*([(ENV, env)] if env else []), *self.code.names()]

    @property
    def fast_path(self) -> bool:
        """Whether a job may replace RLlib's slow parts."""
        return self.data.get(FAST_PATH) is not False

    @property
    def stop(self) -> dict[str, Any]:
        return self.data.get("stop", {})

    @property
    def checkpoints(self) -> Checkpointing:
        return Checkpointing(**self.data.get("checkpoints", {}))

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """The mapping rules as they were written. `mapping` spells out a module per agent."""
        return tuple(map(Rule.from_data, self.data.get("mapping", ())))

    @cached_property
    def mapping(self) -> tuple[Rule, ...]:
        return tuple(spelt_out(self.rules, self.agent_names)) or self.rules

    @property
    def knows_its_modules(self) -> bool:
        """Whether all modules have names. With a module per agent, the agents must be known."""
        return all(rule.weights for rule in self.mapping)

    @cached_property
    def self_play(self) -> SelfPlay | None:
        found = SelfPlay(
            **{k: v for k, v in self.data.get("self_play", {}).items() if v is not None}
        )
        return found if found.module and found.against else None

    @property
    def snapshots(self) -> list[str]:
        return self.self_play.snapshots if self.self_play else []

    @cached_property
    def named_modules(self) -> list[str]:
        """All but the snapshots. Empty for a single agent."""
        if self.built:
            return self.built.modules
        mapped = [module for rule in self.mapping for module in rule.weights]
        if not self.knows_its_modules:
            mapped += self.get(TRAINED) or []
        listed = self.get("multi_agent.policies") or mapped
        return list(dict.fromkeys([*listed, *self.data.get("modules", ())]))

    @property
    def modules(self) -> list[str]:
        return self.named_modules + self.snapshots

    def module(self, name: str) -> Module:
        if self.self_play and name in self.snapshots:
            return Module("frozen", model_config=self.module(self.self_play.module).model_config)
        module = Module.from_data(self.data.get("modules", {}).get(name))
        is_left_out = self.get(TRAINED) is not None and name not in self.get(TRAINED)
        return replace(module, kind="frozen") if is_left_out and module.has_network else module

    @property
    def trained(self) -> list[str]:
        listed = self.modules if self.get(TRAINED) is None else self.get(TRAINED)
        return [name for name in listed if self.module(name).kind == "trained"]

    @property
    def trains_nothing(self) -> bool:
        all_are_idle = self.knows_its_modules and bool(self.modules) and not self.trained
        return self.get(TRAINED) == [] or all_are_idle

    def modules_for(self, agent: str) -> list[str]:
        """Returns all the modules that may ever play the agent."""
        if self.maps_by_function:
            return list((self.drawn or {}).get(agent, self.modules))
        drawn = list(shares_of(agent, self.mapping))
        if self.self_play and self.self_play.against in drawn:
            return drawn + self.snapshots
        return drawn

    def played_by(self, module: str, agents: Iterable[Agent]) -> list[Agent]:
        """Returns the agents that the module may ever play."""
        return [a for a in agents if not self.is_multi_agent or module in self.modules_for(a.name)]

    def network_of(self, name: str) -> Network:
        is_snapshot = self.self_play and name in self.snapshots
        network = self.code.network_of(self.get("self_play.module") if is_snapshot else name)
        own = self.module(name).model_config
        if own.get("use_lstm"):  # RLlib's connectors do not fall back on the networks' default.
            own = {"max_seq_len": self.effective(f"{MODEL}.max_seq_len")} | own
        return replace(network, settings={**network.settings, **own})

    @property
    def referee(self) -> Referee:
        return Referee(self.rules, self.data.get("matchups", {}))
