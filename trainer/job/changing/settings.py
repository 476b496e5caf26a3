"""Hands each change to the parts of the Algorithm that read the setting."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from ray.actor import ActorHandle
from ray.rllib.algorithms import Algorithm

from trainer import ray_internals
from trainer.algorithms import adapter_of_class
from trainer.job import inspection
from trainer.job.changing import CannotChange, configs, learners
from trainer.job.changing.exploration import Epsilon
from trainer.job.results import Results
from trainer.report.calls import Change
from trainer.report.events import Changed
from trainer.spec.building.datasets import UPDATES
from trainer.spec.building.rllib_config import count_steps_as_rllib_does
from trainer.spec.changeable import DURATION, EPSILON, INTERVAL, OF_LEARNERS, RATES
from trainer.spec.model import Spec

_SAMPLED = "num_env_steps_sampled_lifetime"


class LiveSettings:
    """Leaves the Algorithm untouched until the first change. A script's Algorithm has no spec.

    It keeps no reference to the Algorithm, since a script's run ends when the script lets go of it.
    """

    def __init__(
        self, results: Results, spec: Spec | None = None, server: ActorHandle | None = None
    ) -> None:
        self._results, self._spec, self._server = results, spec, server
        self._epsilon: Epsilon | None = None
        self._has_changed_a_rate = False

    def change(self, algorithm: Algorithm, change: Change, iteration: int) -> Changed:
        """Makes the change for the iteration that is about to begin, or says why it cannot."""
        answer = partial(
            Changed, change=change.id, iteration=iteration, env_steps=self._results.env_steps
        )
        name, value = change.path.partition(".")[2], self._as_rllib_takes_it(change)
        try:
            note = self._hand_on(algorithm, change.path, change.module, value)
        except CannotChange as refusal:
            return answer(refusal=str(refusal))
        for config in filter(None, (algorithm.config, algorithm.evaluation_config)):
            configs.set_value(config, name, value, change.module)
        shown = inspection.effective_config(algorithm, adapter_of_class(type(algorithm)).name)
        return answer(note=note, config=shown)

    def _as_rllib_takes_it(self, change: Change) -> Any:
        """Returns the value as a job would give it to a new Algorithm."""
        if change.value in ("inf", "-inf"):  # A source's own value, for which JSON has no number.
            return float(change.value)
        spec, values = self._spec, {change.path: change.value}
        if spec and spec.is_offline and not spec.has_source and spec.get(UPDATES):
            count_steps_as_rllib_does(values, spec.get(UPDATES))
        return values[change.path]

    def _hand_on(self, algorithm: Algorithm, path: str, module: str, value: Any) -> str:
        """Returns a sentence on what the change may not reach, if any. Raises CannotChange."""
        if path == INTERVAL:
            if value and algorithm.eval_env_runner_group is None:
                _begin_to_evaluate(algorithm)
            self._results.evaluation_interval = value
        elif path == DURATION:
            if algorithm.config.custom_evaluation_function:
                return "The evaluation is your own function's, so this holds if that reads it."
        elif algorithm.learner_group is None:
            raise CannotChange("The Algorithm has no Learner. Fork the run to change it.")
        elif path == EPSILON:
            self._epsilon = self._epsilon or Epsilon(algorithm.config.epsilon, self._server)
            self._epsilon.change(algorithm, value)
        elif path in OF_LEARNERS:
            return self._change_learners(algorithm, path.partition(".")[2], module, value)
        else:
            raise CannotChange("The job is of an older version of rlweb. Stop it and resume it.")
        return ""

    def _change_learners(self, algorithm: Algorithm, name: str, module: str, value: Any) -> str:
        ask = algorithm.learner_group.foreach_learner
        if refusal := inspection.answers(ask(partial(learners.refusal, name, module)))[0]:
            raise CannotChange(refusal)
        if name in RATES and not self._has_changed_a_rate:
            self._has_changed_a_rate = True
            for method in ("restore_from_path", "set_state"):
                restore = getattr(algorithm, method)
                setattr(algorithm, method, partial(_restore_keeping_rates, algorithm, restore))
        change = partial(learners.change, name, module, value, _env_steps_of(algorithm))
        return inspection.answers(ask(change))[0]


def _env_steps_of(algorithm: Algorithm) -> int:
    """Returns the count that RLlib's schedules go by."""
    key = ("env_runners", _SAMPLED) if algorithm.config.is_online else _SAMPLED
    return int(algorithm.metrics.peek(key, default=0))


def _restore_keeping_rates(
    algorithm: Algorithm, restore: Callable[..., None], *args: Any, **kwargs: Any
) -> None:
    """The user's code may go back to a checkpoint, whose optimizers bring their rates along."""
    restore(*args, **kwargs)
    apply = partial(ray_internals.apply_lr_schedules, env_steps=_env_steps_of(algorithm))
    inspection.answers(algorithm.learner_group.foreach_learner(apply))


def _begin_to_evaluate(algorithm: Algorithm) -> None:
    """Without a runner of its own, RLlib would evaluate in the episodes that it trains on."""
    try:
        with _keeping_random_states():
            ray_internals.add_evaluation_runner(algorithm)
    except Exception as error:  # The user's environment may allow only one instance.
        raise CannotChange(f"No evaluation runner could be built. {error!r}") from error


@contextmanager
def _keeping_random_states() -> Iterator[None]:
    """A new runner seeds this process again, and training would then repeat its first draws."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    cards = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(cards):
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
