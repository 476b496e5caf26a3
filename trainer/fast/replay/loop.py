"""DQN's and SAC's training step, for a whole iteration at a time."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.dqn.dqn import DQN, calculate_rr_weights
from ray.rllib.connectors.learner import AddNextObservationsFromEpisodesToTrainBatch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as names

from trainer.fast import columns
from trainer.fast.parts import StepAside, require_inherited
from trainer.fast.replay import learners, runners
from trainer.fast.replay.stand_in import StandIn


def applies_to(algorithm: Algorithm) -> bool:
    return isinstance(algorithm, DQN) and algorithm.config.is_online


def install(algorithm: Algorithm) -> None:
    if loop_of(algorithm):  # The Algorithm has been set up again.
        del algorithm._training_step_new_api_stack
    require_inherited(algorithm, DQN, "training_step", "_training_step_new_api_stack")
    if algorithm._module_is_stateful:
        raise StepAside("A recurrent module trains on sequences.")
    if algorithm.config.num_learners > 1:
        raise StepAside("The batch is split among several learners.")
    if isinstance(refusal := _ask_learner(algorithm), StepAside):
        raise refusal
    # A script that has kept the buffer would go on with an empty one, which nothing draws from.
    holder = SimpleNamespace(unshared=object())
    if sys.getrefcount(algorithm.local_replay_buffer) > sys.getrefcount(holder.unshared):
        raise StepAside("The run's code holds on to RLlib's buffer.")
    algorithm._training_step_new_api_stack = Loop(algorithm)


def loop_of(algorithm: Algorithm) -> "Loop | None":
    step = vars(algorithm).get("_training_step_new_api_stack")
    return step if isinstance(step, Loop) else None


class Loop:
    """Takes the place of RLlib's training step, for as long as the arrays hold the steps."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, self._by_rllib = algorithm, algorithm._training_step_new_api_stack
        self._stand_in = algorithm.local_replay_buffer = StandIn(algorithm)
        self.seconds = defaultdict[str, float](float)
        """The total of each of RLlib's timers, over the iterations that this loop has run."""

    @property
    def reason(self) -> str | None:
        """Says why RLlib has taken over, if it has."""
        is_in_place = self._algorithm.local_replay_buffer is self._stand_in
        replaced = None if is_in_place else "The run's code has replaced the buffer."
        return self._stand_in.given_back_because or replaced

    def __call__(self) -> None:
        if not self.reason:
            rewards = _ask_learner(self._algorithm)  # Connectors can be added at any time.
            if not isinstance(rewards, StepAside):
                iteration = _Iteration(self._algorithm, self._stand_in, rewards)
                iteration.run()
                for timer, seconds in iteration.seconds.items():
                    self.seconds[timer] += sum(seconds)
                return
            self._stand_in.give_back(str(rewards))
        self._by_rllib()


def _ask_learner(algorithm: Algorithm) -> Any:
    (answer,) = algorithm.learner_group.foreach_learner(_reward_connector_of)
    return answer.get()


def _reward_connector_of(learner: Learner) -> Any:
    """Returns the connector that changes rewards, if any, or why the learner needs episodes."""
    pieces = learner._learner_connector.connectors
    try:
        require_inherited(learner, Learner, "_make_batch_if_necessary")
        columns.require_known(learner, AddNextObservationsFromEpisodesToTrainBatch)
    except StepAside as reason:
        return reason
    return columns.reward_connector(pieces)


class _Iteration:
    """Samples and updates in RLlib's own rhythm, until the iteration has lasted long enough."""

    def __init__(self, algorithm: Algorithm, stand_in: StandIn, rewards: Any) -> None:
        self._algorithm, self._config, self._stand_in = algorithm, algorithm.config, stand_in
        self._buffer, self._rewards = stand_in.arrays, rewards
        self._runners, self._learner = runners.of(algorithm), learners.of(algorithm)
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self._trained = 0

    def run(self) -> None:
        config, began, before, rounds = self._config, time.time(), self._runners.counted, 0
        samples, updates = calculate_rr_weights(config)
        try:
            while self._round(samples, updates):
                rounds += 1
                if (
                    self._runners.counted - before
                    >= (config.min_sample_timesteps_per_iteration or 0)
                    and self._trained >= (config.min_train_timesteps_per_iteration or 0)
                    and time.time() - began >= (config.min_time_s_per_iteration or 0)
                ):
                    break
        finally:
            self._report(rounds)

    def _round(self, samples: int, updates: int) -> bool:
        """Does what one of RLlib's steps does. Returns False if RLlib must take over."""
        for _ in range(samples):
            episodes = self._timed(names.ENV_RUNNER_SAMPLING_TIMER, self._runners.sample)
            self._timed(names.REPLAY_BUFFER_ADD_DATA_TIMER, self._stand_in.add, episodes)
        if self._stand_in.given_back_because:
            return False
        if self._runners.counted >= self._config.num_steps_sampled_before_learning_starts:
            updated = []
            for _ in range(updates):
                updated = self._update()
            if updated:
                self._timed(names.SYNCH_WORKER_WEIGHTS_TIMER, self._runners.sync, updated)
        return self._runners.are_healthy()

    def _update(self) -> list[str]:
        """Returns the modules that were updated."""
        rows, batch = self._timed(names.REPLAY_BUFFER_SAMPLE_TIMER, self._draw)
        self._trained += batch.count
        if not rows:
            return []
        timesteps = self._runners.timesteps()
        errors = self._timed(names.LEARNER_UPDATE_TIMER, self._learner.update, batch, timesteps)
        if self._buffer.alpha is not None:
            self._timed(names.REPLAY_BUFFER_UPDATE_PRIOS_TIMER, self._prioritise, rows, errors)
        return list(errors)

    def _draw(self) -> tuple[dict[str, Any], MultiAgentBatch]:
        config, rows, batches, env_steps = self._config, {}, {}, 0
        size, beta = config.total_train_batch_size, config.replay_buffer_config.get("beta") or 0.0
        for module, steps in self._buffer.steps.items():
            env_steps += size if steps.count else 0
            if steps.count and self._learner.may_train(module):
                draw = self._buffer.draw(module, size, config.n_step, config.gamma, beta)
                if self._rewards:
                    draw.batch[Columns.REWARDS] = self._rewards.changed(draw.batch[Columns.REWARDS])
                rows[module] = draw.rows
                batches[module] = SampleBatch(self._learner.prepared(draw.batch))
        return rows, MultiAgentBatch(batches, env_steps)

    def _prioritise(self, rows: dict[str, Any], errors: dict[str, Any]) -> None:
        for module, td_errors in errors.items():
            if td_errors is not None:
                self._buffer.steps[module].update_priorities(rows[module], td_errors)

    def _timed(self, timer: str, work: Callable[..., Any], *arguments: Any) -> Any:
        began = time.perf_counter()
        result = work(*arguments)
        self.seconds[timer].append(time.perf_counter() - began)
        return result

    def _report(self, rounds: int) -> None:
        metrics = self._algorithm.metrics
        self._runners.report()
        self._learner.report()
        if names.REPLAY_BUFFER_SAMPLE_TIMER in self.seconds:  # As RLlib, not in the warm-up.
            metrics.aggregate([self._buffer.reduce_metrics()], key=names.REPLAY_BUFFER_RESULTS)
        for timer, seconds in self.seconds.items():
            stats = metrics.log_time((names.TIMERS, timer))
            stats._value = sum(seconds) / len(seconds)
        # RLlib counts this step as one.
        further = max(rounds - 1, 0)
        metrics.log_value(names.NUM_TRAINING_STEP_CALLS_PER_ITERATION, further, reduce="sum")
