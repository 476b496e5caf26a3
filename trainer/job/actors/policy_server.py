"""The actor that serves a policy: a run's as it learns, or a checkpoint's.

Its methods and its HTTP requests share one event loop, so nothing in it needs a lock.
"""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ray

from trainer.algorithms import ALGORITHMS
from trainer.envs import masks, spaces
from trainer.envs.agents import SINGLE_AGENT, Agent
from trainer.job import inspection
from trainer.job.actors.player import Player
from trainer.job.actors.transfer import FileTransfer
from trainer.job.results import Finished, Part, memory_mb, record_of
from trainer.report.calls import Assignment, FileRequest
from trainer.report.events import Actor, AgentsSeen, EpisodeRecord, Serving
from trainer.spec.blocks import external
from trainer.spec.building.bundles import POLICY_SERVER
from trainer.spec.fitting import SINGLE_MODULE
from trainer.spec.observations import is_masked

if TYPE_CHECKING:
    from ray.rllib.core.rl_module import RLModule
    from ray.rllib.env.env_runner import EnvRunner
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    from trainer.external.collecting import Collector
    from trainer.external.episodes import Episode

LOGGED = "logged"
"""The module that an episode is recorded under if the client chose any of its actions."""
QUIET_S = 5
_NAMED_AGENTS = 10
"""How many of a shared module's agents its page names."""
_REPLAY_BATCH = 256
"""The least steps in an off-policy batch. RLlib's own few would make too short a queue."""


class PolicyServer(FileTransfer):
    async def setup(self, assignment: Assignment) -> AgentsSeen:
        self.player = Player()
        self.player.received = self.received
        return self.player.setup(assignment)

    async def load(self, checkpoint: FileRequest) -> None:
        """Starts to serve the checkpoint's policy, which does not learn."""
        player = self.player
        if ALGORITHMS[player.spec.algorithm].masks and player.source_config is None:
            # A client may give a mask where no environment did.
            player.agents = tuple(
                replace(agent, has_mask=bool(masks.size_for(agent.action_space)))
                for agent in player.agents
            )
        player.load(checkpoint, as_trained=False)
        module = player.modules[player.chosen_module]
        await self._listen(player.runner, module, player.chosen_agents, None)

    async def serve_run(self, state: dict[str, Any], samples: dict[str, Any]) -> Actor:
        """Starts to serve a run from its env runner's state. Returns where this actor is."""
        from trainer.external.collecting import Collector
        from trainer.external.observation_samples import ObservationSamples
        from trainer.job import wiring

        spec, config = self.player.spec, self.player.job_config()
        self.runner = wiring.lone_runner(config)
        self._is_off_policy = ALGORITHMS[spec.algorithm].off_policy
        steps = config.total_train_batch_size
        if self._is_off_policy:
            steps = max(_REPLAY_BATCH, config.get_rollout_fragment_length())
        self.collector = Collector(steps, spec.queue_size, max(config.episode_lookback_horizon, 1))
        self._arrived, self._is_interrupted = asyncio.Event(), False
        self._has_fed_this_iteration = False
        self._played: deque[Finished] = deque(maxlen=config.metrics_num_episodes_for_smoothing)
        self._evaluation_returns: list[float] = []
        await self._listen(self.runner, self.runner.module, self.player.agents, self.collector)
        self.handler.samples = ObservationSamples(samples)
        self._update(state)
        return inspection.actor_holding(POLICY_SERVER, *inspection.own_placement())

    async def with_runner(self, change: Callable[[EnvRunner], object]) -> None:
        change(self.runner)

    async def _listen(
        self,
        runner: EnvRunner,
        module: RLModule,
        agents: Sequence[Agent],
        collector: Collector | None,
    ) -> None:
        import torch

        from trainer.external import acting, web
        from trainer.external.request_handler import RequestHandler

        torch.distributions.Distribution.set_default_validate_args(False)
        spec, endpoint = self.player.spec, self.player.assignment.endpoint
        assert endpoint
        agent = agents[0]
        self._agents = [other.name for other in agents[:_NAMED_AGENTS]] if len(agents) > 1 else []
        decodes = self.player.source_config is None
        actor = acting.Actor(
            runner, module, agents, is_masked=is_masked(spec, agent), decodes=decodes
        )
        timeout = spec.get(external.TIMEOUT, external.DEFAULT_TIMEOUT_S)
        self.handler = RequestHandler(
            actor, ALGORITHMS[spec.algorithm], timeout, collector, self._record_episode
        )
        self._records: list[EpisodeRecord] = []
        self._ended, self._example = 0, spaces.example_of(agent.observation_space)
        fixed = spec.get(external.PORT) if collector else None
        listener = web.listen(endpoint.host, fixed or endpoint.port, insists=bool(fixed))
        host, self.port = listener.getsockname()[:2]
        if endpoint.port not in (None, self.port):
            print(f"Port {endpoint.port} is taken, so the policy has a new address.")
        if ipaddress.ip_address(host).is_unspecified:
            host = ray.util.get_node_ip_address()
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
        self.service = web.Service(self.handler, endpoint.key, self._wake_the_learner)
        self._site = await self.service.start(listener)

    def _wake_the_learner(self) -> None:
        if self.handler.collector and self.collector.queue:
            self._arrived.set()

    def _record_episode(self, episode: Episode, truncated: bool) -> None:
        self._ended += 1
        if not self.handler.collector:
            return
        module = LOGGED if episode.has_logged_actions else SINGLE_MODULE
        length = episode.length
        part = Part(SINGLE_AGENT, module, episode.total_return, length, 0, length, episode.info)
        part = part._replace(terms=episode.ledger.totals(episode.total_return))
        finished = Finished(episode.id, time.time(), length, truncated, [part])
        steps = self.handler.actor.env_steps
        self._records.append(record_of(finished, steps, evaluation=not episode.is_training))
        if episode.has_logged_actions:
            return
        if episode.is_training:
            self._played.append(finished)
        else:
            self._evaluation_returns.append(episode.total_return)

    def _update(self, state: dict[str, Any]) -> None:
        self.runner.set_state(state)
        self.handler.actor.env_steps = self.runner.num_env_steps_sampled_lifetime
        self.collector.version = state.get("weights_seq_no", self.collector.version)

    async def take(self, state: dict[str, Any]) -> list[SingleAgentEpisode] | None:
        """Waits for a batch and returns the oldest, or None if the iteration is to end now.

        If clients fall silent part of the way, it ends so that what was learnt is shown and saved.
        """
        self._update(state)
        self.collector.queue.meter.want()
        while not self.collector.queue:
            if self._is_interrupted or (self._has_fed_this_iteration and self._is_quiet):
                return None
            self._arrived.clear()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._arrived.wait(), 0.5)
            if not self.collector.queue:
                self.collector.cut(even_if_short=self._is_off_policy)
        self._has_fed_this_iteration = True
        return self.collector.take()

    @property
    def _is_quiet(self) -> bool:
        called_at = self.service.called_at
        return not called_at or time.monotonic() - called_at > QUIET_S

    async def report(self, *, interrupt: bool = False) -> tuple[Serving, list[EpisodeRecord]]:
        """Returns the server's state, and the episodes that have ended since the last report.

        With `interrupt`, `take` stops waiting for clients.
        """
        self._is_interrupted = interrupt
        episodes, service = self.handler.episodes, self.service
        episodes.expire()
        records, self._records = self._records, []
        serving = Serving(
            url=self.url,
            port=self.port,
            example=self._example,
            agents=self._agents,
            is_waiting=self._is_quiet,
            open_episodes=len(episodes),
            ended_episodes=self._ended,
            expired_episodes=episodes.expired,
            refused=service.refused,
            last_refusal=service.last_refusal,
        )
        return serving, records

    async def end_iteration(self) -> tuple[list[Finished], dict[str, object], dict[str, float]]:
        """Returns the iteration's training episodes, its metrics, and those of the queue."""
        played, evaluation_returns = list(self._played), self._evaluation_returns
        self._played.clear()
        self._has_fed_this_iteration = False
        self._evaluation_returns = []
        figures = {
            "open_episodes": len(self.handler.episodes),
            "expired_episodes": self.handler.episodes.expired,
            "refused_calls": self.service.refused,
            "memory_mb": memory_mb(),
        }
        metrics: dict[str, object] = {"external": figures}
        if evaluation_returns:
            metrics["evaluation_return_mean"] = sum(evaluation_returns) / len(evaluation_returns)
        queue_metrics = self.collector.queue.meter.read()
        return played, metrics, queue_metrics | {"steps_sampled": self.collector.sampled}

    async def for_checkpoint(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the connectors' state, and the observations that were kept."""
        from trainer.job.checkpoints.saving import CONNECTORS

        state = self.runner.get_state(list(CONNECTORS))
        return {name: state[name] for name in CONNECTORS}, self.handler.samples.for_checkpoint()
