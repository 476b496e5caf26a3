"""The sampling loop of a SingleAgentEnvRunner."""

from typing import Any

from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.env.env_runner import ENV_STEP_FAILURE
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.metrics import WEIGHTS_SEQ_NO

from trainer.fast.sampling import episodes
from trainer.fast.sampling.arrays import rows
from trainer.fast.sampling.forward import Batch
from trainer.fast.sampling.sampler import Sampler


class SingleAgentSampler(Sampler):
    def play(
        self, max_steps: float, max_episodes: float, explore: bool, at_random: bool
    ) -> list[SingleAgentEpisode]:
        runner, steps = self.runner, 0
        done: list[SingleAgentEpisode] = []
        while steps < max_steps and len(done) < max_episodes:
            if at_random:
                outputs = {Columns.ACTIONS: runner.env.action_space.sample()}
            else:
                outputs = self.act(explore, steps)
            actions = outputs.pop(Columns.ACTIONS)
            outcome = runner._try_env_step(outputs.pop(Columns.ACTIONS_FOR_ENV, actions))
            if outcome is ENV_STEP_FAILURE:
                steps = 0
                runner._reset_envs_and_episodes(explore)
                continue
            observations, rewards, terminateds, truncateds, infos = outcome
            step = rows(observations), rows(actions), rewards, infos, terminateds, truncateds
            started = self._record(step, outputs)
            steps += runner.num_envs - len(started)
            self.observe(explore, step)
            for index, episode in enumerate(runner._ongoing_episodes):
                if self.announce(index, index in started):
                    if runner.episodes_to_numpy:
                        episodes.to_numpy(episode)
                    done.append(episode)
                    runner._new_episode(index)
                    if len(done) == max_episodes:
                        break
        self._count(steps, len(done))
        return done

    def _record(self, step: tuple[Any, ...], outputs: Batch) -> set[int]:
        """Adds the step to each episode, and returns the environments that were reset instead."""
        observations, actions, rewards, infos, terminateds, truncateds = step
        version, started = self.runner._weights_seq_no, set()
        for index, episode in enumerate(self.runner._ongoing_episodes):
            if not episode.observations.data:
                episode.add_env_reset(observations[index], infos[index])
                started.add(index)
                continue
            own_outputs = {name: values[index] for name, values in outputs.items()}
            own_outputs[WEIGHTS_SEQ_NO] = version
            episode.add_env_step(
                observations[index],
                actions[index],
                rewards[index],
                infos[index],
                terminated=terminateds[index],
                truncated=truncateds[index],
                extra_model_outputs=own_outputs,
            )
        return started

    def _count(self, steps: int, ended: int) -> None:
        self.tally.count_env_steps(steps)
        self.tally.count_episodes(ended)
        self.tally.agent_steps[DEFAULT_AGENT_ID, DEFAULT_MODULE_ID] += steps
        self.tally.count_for_prometheus(self.runner._metrics_num_env_steps_sampled, steps)

    def cut(self) -> list[SingleAgentEpisode]:
        runner = self.runner
        running, horizon = runner._ongoing_episodes, runner.config.episode_lookback_horizon
        runner._ongoing_episodes = [episodes.cut(episode, horizon) for episode in running]
        chunks = [episode for episode in running if episode.t]
        for chunk in chunks:
            runner._ongoing_episodes_for_metrics[chunk.id_].append(chunk)
            if runner.episodes_to_numpy:
                episodes.to_numpy(chunk)
        return chunks
