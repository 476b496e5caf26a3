"""The actor that plays a checkpoint through the run's connectors: to evaluate, record or export."""

from __future__ import annotations

import random
import tempfile
from collections import abc
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trainer import ray_internals
from trainer.envs import masks
from trainer.envs.agents import Agent
from trainer.envs.interfaces import AgentID, GymEnv
from trainer.envs.recipe import Recipe
from trainer.job.actors import rendering
from trainer.job.actors.base import BaseActor
from trainer.job.actors.recording import Recorder
from trainer.job.results import record_of
from trainer.report.calls import FileRequest
from trainer.report.events import EpisodeRecord, Evaluated, Exported, Replayed
from trainer.report.files import Outgoing, parts_of
from trainer.report.foreign import MODULES
from trainer.report.job_kinds import JobKind, ModuleOptions, PlayOptions, RecordingOptions
from trainer.spec import module_choices
from trainer.spec.mapping import Mapping
from trainer.user_code import CodeError, exit_as_error

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig
    from ray.rllib.env.env_context import EnvContext
    from ray.rllib.utils.typing import EpisodeType

    from trainer.sources.environments import ConfigRecipe

    MappingFn = Callable[[AgentID, EpisodeType], str]

EVALUATION_STEPS = 100_000
"""An episode that lasts this long is cut off."""
REPLAY_STEPS = 10_000
_EXPORT_STEPS = 250
_SEEDS_DRAWN = 10_000
_SEEDS_PLAYED = 20
"""In search of a trained module, so many seeds' modules are drawn, and so many episodes played."""


class Player(BaseActor):
    def find_agents(self) -> None:
        """A source plays in its evaluation's environment, and its own modules read any mask."""
        if self.source_config is None:
            super().find_agents()
            return
        self.source_config = self.source_config.get_evaluation_config_object()
        super().find_agents()
        self.agents = tuple(replace(agent, has_mask=False) for agent in self.agents)

    @exit_as_error()
    def load(self, checkpoint: FileRequest, *, as_trained: bool = True) -> None:
        """Loads the checkpoint into an env runner in this process.

        With `as_trained`, an external run has an action mask only if its clients sent any.
        """
        from ray.rllib.connectors.env_to_module import MeanStdFilter

        from trainer.job import wiring
        from trainer.job.checkpoints import curriculum, saving

        self.seed = 0
        self.match_image_layout(checkpoint)
        with saving.opened(self.received[checkpoint], self.assignment) as (folder, extras):
            self.client_episodes = extras.kept.get("episodes", [])
            if self.spec.is_external and as_trained and not extras.kept.get("has_masks"):
                (agent,) = self.agents
                has_mask = agent.has_mask and masks.is_in(agent.observation_space)
                self.agents = (replace(agent, has_mask=has_mask),)
            env_config = curriculum.env_config_at(self.spec, extras)
            self.runner = wiring.lone_runner(self._playing_config(env_config))
            self.modules = wiring.modules_of(self.runner)
            self.chosen_agents = self._agents_of(self.chosen_module) if self.chosen_module else []
            """The agents that the module to export or serve may play."""
            self.runner.config.policy_mapping_fn = self._mapping_fn(extras.callbacks)
            for name, module in self.modules.items():
                saving.verify_network(name, module, folder)
                module.restore_from_path(folder / MODULES / name)
            if self.assignment.kind == JobKind.REPLAY:
                self._prepare_to_record(folder / MODULES)
        self.discard_received(checkpoint)
        sampled = {"num_env_steps_sampled_lifetime": extras.progress["env_steps"]}
        self.runner.set_state(extras.connectors | sampled)
        for connector in ray_internals.connectors_to_module(self.runner):
            if isinstance(connector, MeanStdFilter):
                ray_internals.learn_statistics(connector, False)
        curriculum.restore(self.runner, self.spec, extras)
        self.playback = self.runner.env.unwrapped.envs[0]

    def _prepare_to_record(self, folder: Path) -> None:
        from trainer.job.replays.critics import Critics
        from trainer.job.replays.turns import Turns

        self._recording = self.assignment.options_as(RecordingOptions)
        self._next_seed = 0
        if chosen := self._recording.modules:
            self._verify_chosen_modules(chosen)
            usual = self.runner.config.policy_mapping_fn
            self.runner.config.policy_mapping_fn = partial(_unless_chosen, chosen, usual)
        critics = Critics(self.runner, folder)
        self._turns = Turns(self.spec, self.agents, self.runner, self.modules, critics)

    def _verify_chosen_modules(self, chosen: dict[str, str]) -> None:
        """The server has done this already, if it knew the agents and their modules."""
        from trainer.job import source_wiring

        if unknown := sorted(set(chosen.values()) - self.modules.keys()):
            raise CodeError(f"{unknown[0]} is not among the modules that the run's config builds.")
        usual: abc.Mapping[str, abc.Collection[str]]
        if self.source_config is None:
            usual = {agent.name: self.spec.modules_for(agent.name) for agent in self.agents}
        else:
            usual = source_wiring.modules_drawn(self.source_config, self.agents)
        if faults := list(module_choices.faults_in(chosen, self.agents, usual)):
            raise CodeError(" ".join(faults))

    @property
    def chosen_module(self) -> str:
        """The module to export or serve. It is empty for a job that plays episodes."""
        options = self.assignment.options_as(self.assignment.kind.declaration.options)
        return options.module if isinstance(options, ModuleOptions) else ""

    @property
    def chosen_opponent(self) -> str:
        """The one module to play against, or an empty string for self-play's whole pool."""
        options = self.assignment.options_as(self.assignment.kind.declaration.options)
        return options.opponent if isinstance(options, PlayOptions) else ""

    def _playing_config(self, env_config: dict[str, Any]) -> AlgorithmConfig:
        from ray.tune.registry import register_env

        from trainer.sources.environments import ConfigRecipe

        config, spec = self.job_config(), self.spec
        if self.source_config is None:
            config, make = config.get_evaluation_config_object(), partial(_spec_env, spec.recipe)
        else:
            make = partial(_source_env, ConfigRecipe(config.env))
        config.environment(env_config=env_config)
        steps = _EXPORT_STEPS if self.chosen_module else EVALUATION_STEPS
        if self.assignment.kind == JobKind.REPLAY:
            steps = REPLAY_STEPS
            self.env, drawing = rendering.drawable(self.env, self.make_env)
            self.frames_per_second = getattr(self.env, "metadata", {}).get("render_fps")
            config.environment(env_config=drawing)
        if spec.is_external:
            config.environment(env_config={"episodes": self.client_episodes})
        self.env.close()
        options = {
            "several": config.is_multi_agent,
            "max_steps": steps,
            "records_turns": bool(self.chosen_module),
        }
        register_env("rlweb-playback", partial(make, options))
        config.environment("rlweb-playback").env_runners(gym_env_vectorize_mode="sync")
        return config.env_runners(num_env_runners=0, num_gpus_per_env_runner=0)

    def _agents_of(self, module: str) -> list[Agent]:
        from trainer.job import source_wiring

        if module not in self.modules:
            raise CodeError(f"{module} is not among the modules that the run's config builds.")
        if self.source_config is not None:
            return source_wiring.played_by(self.source_config, module, self.agents)
        return self.spec.played_by(module, self.agents)

    def _mapping_fn(self, callbacks: dict[str, Any]) -> MappingFn:
        """Returns a mapping that draws by the seed, so that two checkpoints meet the same games."""
        by_function = partial(self._by_function, self.runner.config.policy_mapping_fn)
        usual = by_function if self._maps_by_function else self._by_rules(callbacks)
        chosen = {agent.id for agent in self.chosen_agents}
        return lambda agent, episode: (
            self.chosen_module if agent in chosen else usual(agent, episode)
        )

    @property
    def _maps_by_function(self) -> bool:
        return self.source_config is not None or self.spec.maps_by_function

    def _by_function(self, function: MappingFn, agent: AgentID, episode: EpisodeType) -> str:
        """The user's function may draw by the episode's id, which RLlib makes at random."""
        from trainer.job.own_functions import episode_id

        random_id, episode.id_ = episode.id_, episode_id(self.seed)
        try:
            return function(agent, episode)
        finally:
            episode.id_ = random_id

    def _by_rules(self, callbacks: dict[str, Any]) -> MappingFn:
        from trainer.job.league import STATE

        spec, pools = self.spec, {}
        if play := spec.self_play:
            pool = [play.against, *play.snapshots[: callbacks[STATE]["snapshots"]]]
            opponents = [self.chosen_opponent] if self.chosen_opponent else pool
            pools = {play.against: dict.fromkeys(opponents, 1.0)}
        mapping = Mapping(spec.mapping, 0, pools)
        return lambda agent, _: mapping.module_for(str(agent), str(self.seed))

    @exit_as_error()
    def play(self, seed: int, *, explore: bool = False) -> EpisodeType:
        import torch

        self.seed = seed
        torch.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        self.playback.set_wrapper_attr("next_seed", seed)
        (episode,) = self.runner.sample(num_episodes=1, explore=explore)
        self.runner.get_metrics()  # It holds on to each episode until then.
        return episode

    def evaluate(self, seed: int, *, explore: bool) -> Evaluated:
        from trainer.job.actors import games

        episode = self.play(seed, explore=explore)
        record = self._record_of(episode)
        return Evaluated(
            seed=seed, episode=record, game=games.digest_of(episode, record, self.spec)
        )

    def _record_of(self, episode: EpisodeType) -> EpisodeRecord:
        from trainer.job.episodes import finished_episode

        return record_of(finished_episode(episode, {}, self.playback), 0, evaluation=True)

    def replay(self, seed: int, *, explore: bool) -> Iterator[Outgoing]:
        """Records the episode of this seed or, if so asked, the next with a trained module."""
        searches = self._recording.shows_trained
        with tempfile.TemporaryDirectory() as folder:
            for tried in self._seeds_to_try(seed) if searches else [seed]:
                video, trace = (Path(folder, f"replay-{tried}.{kind}") for kind in ("webm", "json"))
                recorder = Recorder(video, self.frames_per_second)
                self.playback.set_wrapper_attr("recorder", recorder)
                episode = self.play(tried, explore=explore)
                recorder.close_video()
                record = self._record_of(episode)
                acted = {part.module for part in record.agents if part.steps}
                if shows_trained := any(map(self._turns.is_trained, acted)):
                    break
            self._next_seed = self.seed + 1
            turns = self._turns.describe(episode, recorder.action_steps, explore=explore)
            recorder.write_trace(trace, turns)
            sent_trace = yield from parts_of(trace)
            sent_video = (yield from parts_of(video)) if recorder.frames else None
        notes = [recorder.note]
        if record.length >= REPLAY_STEPS:
            notes.append(f"It was cut off at {REPLAY_STEPS:,} steps.")
        if not shows_trained and self.runner.config.is_multi_agent:
            notes.append("No trained module plays in it.")
        note = " ".join(notes).strip()
        yield Replayed(
            seed=self.seed, episode=record, trace=sent_trace, video=sent_video, note=note
        )

    def _seeds_to_try(self, first: int) -> list[int]:
        """Returns the next seeds that may show a trained module, or just the first if none can.

        Rules tell an episode's modules in advance. Only playing tells what a function will give,
        or which agents will turn up.
        """
        first, chosen = max(first, self._next_seed), self._recording.modules
        is_chosen = all(module_choices.chosen_for(agent.name, chosen) for agent in self.agents)
        if is_chosen or not any(map(self._turns.is_trained, self.modules)):
            return [first]
        seeds: Iterable[int] = range(first, first + _SEEDS_DRAWN)
        if not self._maps_by_function:
            seeds = filter(self._draws_trained, seeds)
        return list(islice(seeds, _SEEDS_PLAYED)) or [first]

    def _draws_trained(self, seed: int) -> bool:
        self.seed, mapping = seed, self.runner.config.policy_mapping_fn
        return any(self._turns.is_trained(mapping(agent.id, None)) for agent in self.agents[:100])

    def export(self) -> Iterator[Outgoing]:
        from trainer.job.export import exporting

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "policy.onnx")
            findings = exporting.export(self, self.chosen_module, path)
            sent = yield from parts_of(path)
        yield Exported(file=sent, **findings)


def _unless_chosen(
    chosen: dict[str, str], usual: MappingFn, agent: AgentID, episode: EpisodeType
) -> str:
    """The usual mapping is asked in any case, so that its draws for others stay the same."""
    drawn = usual(agent, episode)
    return module_choices.chosen_for(str(agent), chosen) or drawn


def _spec_env(recipe: Recipe, options: dict[str, Any], env_config: EnvContext) -> GymEnv:
    from trainer.envs.adapters import for_rllib
    from trainer.envs.wrappers.guards import DecodeActions
    from trainer.envs.wrappers.playback import Playback

    return DecodeActions(Playback(for_rllib(recipe.make(env_config)), **options))


def _source_env(recipe: ConfigRecipe, options: dict[str, Any], env_config: EnvContext) -> GymEnv:
    """Returns it with nothing that changes an observation or an action, as it was trained."""
    from trainer.envs.wrappers.guards import SeedEverything
    from trainer.envs.wrappers.playback import Playback

    return Playback(SeedEverything(recipe.make(env_config)), **options)
