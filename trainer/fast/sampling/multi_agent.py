"""The sampling loop of a MultiAgentEnvRunner."""

from typing import Any

from ray.rllib.core.columns import Columns
from ray.rllib.env.env_runner import ENV_STEP_FAILURE
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.metrics import WEIGHTS_SEQ_NO

from trainer.fast.sampling import episodes
from trainer.fast.sampling.episodes import ByAgent
from trainer.fast.sampling.forward import Batch
from trainer.fast.sampling.sampler import Sampler

_SUCCESSORS = "vector_env_episodes_map"
"""The key in the connectors' shared data for the ids of episodes that replaced others."""


class MultiAgentSampler(Sampler):
    def play(
        self, max_steps: float, max_episodes: float, explore: bool, at_random: bool
    ) -> list[MultiAgentEpisode]:
        runner, env_steps, counted = self.runner, 0, 0
        counts_agents = runner.config.count_steps_by != "env_steps"
        done: list[MultiAgentEpisode] = []
        while counted < max_steps and len(done) < max_episodes:
            outputs = self._random_actions() if at_random else self.act(explore, env_steps)
            runner._shared_data[_SUCCESSORS] = {}
            actions = outputs.pop(Columns.ACTIONS, None) or [{} for _ in range(runner.num_envs)]
            outcome = runner._try_env_step(outputs.pop(Columns.ACTIONS_FOR_ENV, actions))
            if outcome is ENV_STEP_FAILURE:
                env_steps = counted = 0
                runner._reset_envs_and_episodes(explore)
                continue
            observations, rewards, terminateds, truncateds, infos = outcome
            step = observations, actions, rewards, infos, terminateds, truncateds
            stepped = self._record(step, outputs)
            env_steps += len(stepped)
            counted += sum(stepped.values()) if counts_agents else len(stepped)
            ended = []
            for index, episode in enumerate(runner._ongoing_episodes):
                if self.announce(index, index not in stepped):
                    runner._prune_zero_len_sa_episodes(episode)
                    ended.append(episode)
                    runner._new_episode(index)
                    successor = runner._ongoing_episodes[index]
                    runner._shared_data[_SUCCESSORS][episode.id_] = successor.id_
                    if len(done) + len(ended) == max_episodes:
                        break
            self.observe(explore, step, ended)
            self._to_numpy(ended)
            done += ended
        return done

    def _random_actions(self) -> Batch:
        running = zip(self.runner.env.envs, self.runner._ongoing_episodes, strict=True)
        actions = [
            {
                agent: env.unwrapped.get_action_space(agent).sample()
                for agent in episode.get_agents_to_act()
            }
            for env, episode in running
        ]
        return {Columns.ACTIONS: actions}

    def _record(self, step: tuple[Any, ...], outputs: Batch) -> dict[int, int]:
        """Adds the step to each episode, and returns how many agents stepped, by environment.

        An environment that was reset instead is left out.
        """
        runner, tally, stepped = self.runner, self.tally, {}
        for index, (episode, *own) in enumerate(zip(runner._ongoing_episodes, *step, strict=True)):
            observations, _, _, infos, _, _ = own
            if not episode.agent_episodes:
                episode.add_env_reset(observations=observations, infos=infos)
                continue
            episodes.add_joint_step(episode, own, self._outputs_by_agent(outputs, index))
            stepped[index] = len(observations)
            for agent in observations:
                tally.agent_steps[agent, episode.module_for(agent)] += 1
            if episode.is_terminated or episode.is_truncated:
                tally.count_episodes(1)
        if stepped:
            tally.count_env_steps(len(stepped))
            tally.count_for_prometheus(runner._metrics_num_env_steps_sampled, len(stepped))
        return stepped

    def _outputs_by_agent(self, outputs: Batch, index: int) -> ByAgent:
        by_agent: ByAgent = {}
        for name, column in outputs.items():
            for agent, value in column[index].items():
                if agent in by_agent:
                    by_agent[agent][name] = value
                else:
                    by_agent[agent] = {name: value, WEIGHTS_SEQ_NO: self.runner._weights_seq_no}
        return by_agent

    def _to_numpy(self, chunks: list[MultiAgentEpisode]) -> None:
        if self.runner.episodes_to_numpy:
            for chunk in chunks:
                for part in chunk.agent_episodes.values():
                    episodes.to_numpy(part)

    def cut(self) -> list[MultiAgentEpisode]:
        runner = self.runner
        running, horizon = runner._ongoing_episodes, runner.config.episode_lookback_horizon
        runner._ongoing_episodes = [episode.cut(horizon) for episode in running]
        chunks = [episode for episode in running if episode.env_t]
        for chunk in chunks:
            runner._ongoing_episodes_for_metrics[chunk.id_].append(chunk)
            runner._prune_zero_len_sa_episodes(chunk)
        self._to_numpy(chunks)
        return chunks
