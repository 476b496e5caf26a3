"""Runs in Tune's process: holds each trial back until rlweb has room, and says how it fares."""

import functools
import math
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import PurePath
from typing import Any

import ray
from ray.actor import ActorHandle
from ray.exceptions import RayError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.utils import unflattened_lookup

from trainer.job.driver import failures
from trainer.job.results import Progress
from trainer.ray_internals import tuning
from trainer.report.events import Ended
from trainer.report.trials import (
    Order,
    TrialQueued,
    TrialScored,
    TrialStarted,
    TuneSettings,
    TurnEnded,
)
from trainer.scripts import context, tracking
from trainer.scripts.tune import search_space, trial_actor
from trainer.scripts.tune.updates import Updates
from trainer.sources.describing import describe
from trainer.spec.building.bundles import Bundle, Demand, demand_of_config
from trainer.user_code import CodeError

_IDLE_ACTOR_S = 10
"""An actor that Tune keeps for a later trial is stopped after this. rlweb counts its room free."""
_LAST_WAIT_S = 600
"""How long the actors of an experiment that has ended get to save and send their checkpoints."""


def run(tune_run: Callable[..., Any], *args: Any, **arguments: Any) -> Any:
    """Calls `tune.run`, which `Tuner.fit` also calls, with a gate before each trial."""
    _hook_trials()
    tracking.free_room()
    experiment = Experiment(arguments)
    previous = tuning.gate.set(experiment)
    try:
        analysis = tune_run(*args, **arguments)
    except BaseException as error:
        experiment.close(error)
        raise
    finally:
        tuning.gate.reset(previous)
    experiment.close(None)
    return analysis


@functools.cache
def _hook_trials() -> None:
    tuning.gate_experiments({context.IN_TRIAL: "1"})
    if not context.current().spec.get("config"):
        return
    ask_for_resources = Trial.create_placement_group_factory

    def ask_with_overrides(trial: Trial) -> None:
        search_space.lay_overrides_over(trial)
        ask_for_resources(trial)

    Trial.create_placement_group_factory = ask_with_overrides


@dataclass
class _Turn:
    """A trial's wait for an actor, and its time in that actor."""

    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    admission: Order | None = None
    actor: ActorHandle | None = None
    is_over: bool = False
    last_report: ray.ObjectRef | None = None
    """It is ready once the actor has sent everything, or has died."""
    error: BaseException | None = None


@dataclass
class _Followed:
    """A trial that has wanted an actor, until rlweb is told of its end."""

    wants_actor: bool = False
    turn: _Turn | None = None
    last_update: int = 0
    """The number of its latest request. Orders from before rlweb had that are out of date."""
    must_stop: bool = False
    is_cut_short: bool = False
    progress: Progress = field(default_factory=Progress)
    restored: object = None
    """The checkpoint that its latest turn began with."""
    demands: dict[Any, Demand] = field(default_factory=dict)


class Experiment:
    """The gate of one experiment. `tuning.Gate` says when each method is called."""

    _controller: tuning.GatedController
    _settings: TuneSettings

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments = arguments
        self._searched = search_space.searched_in(arguments.get("config"))
        self._updates: Updates | None = None
        self._followed: dict[Trial, _Followed] = {}
        self._has_accepted_any = False
        self._last_without_idle_actors = time.monotonic()

    @property
    def updates(self) -> Updates:
        assert self._updates
        return self._updates

    def begin(self, controller: tuning.GatedController, trials: float) -> None:
        self._controller = controller
        scheduler, searcher = controller.scheduler_alg, self._arguments.get("search_alg")
        self._searched += search_space.keys_in(tuning.mutations_of(scheduler))
        metric = self._arguments.get("metric") or scheduler.metric or controller.search_alg.metric
        mode = (
            self._arguments.get("mode")
            or tuning.mode_of(scheduler)
            or getattr(searcher, "mode", None)
        )
        folder = PurePath(controller.experiment_path).name
        self._settings = TuneSettings(
            name=re.sub(r"_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d$", "", folder)[:120] or "Tune",
            trials=int(trials) if trials < 10**9 else 0,
            metric=metric if isinstance(metric, str) else "",  # A searcher may have several.
            lower_is_better=mode == "min",
            searcher=_name_of(getattr(searcher, "searcher", searcher)),
            scheduler="" if type(scheduler) is FIFOScheduler else _name_of(scheduler),
            changes_trials=tuning.changes_trials(scheduler),
        )

    def wants_actor(self, trial: Trial) -> None:
        values = search_space.values_of_trial(trial, self._searched)
        search_space.refuse_collisions(values, context.current().spec.get("config") or {})
        self._updates = self._updates or Updates(self._settings)
        self._followed.setdefault(trial, _Followed()).wants_actor = True

    def poll(self) -> None:
        if self._updates is None:
            return
        if self.updates.refusal:
            raise CodeError(f"rlweb refuses this experiment. {self.updates.refusal}")
        if self.updates.receipt.should_stop:
            self._controller.search_alg.set_finished()
        for trial, followed in list(self._followed.items()):
            self._obey(trial, followed)
            self._advance(trial, followed)
        self._controller.end_round_if_all_wait()
        if not self._controller.has_idle_actors:
            self._last_without_idle_actors = time.monotonic()
        elif time.monotonic() - self._last_without_idle_actors > _IDLE_ACTOR_S:
            self._controller.stop_idle_actors()

    def _order_for(self, trial: Trial) -> Order:
        receipt = self.updates.receipt
        if not 0 < self._followed[trial].last_update <= receipt.stored:
            return Order(action="wait")
        order = receipt.orders.get(trial.trial_id, Order(action="stop"))
        self._has_accepted_any |= order.action != "refuse"
        return Order(action="stop") if receipt.should_stop and order.action != "kill" else order

    def _obey(self, trial: Trial, followed: _Followed) -> None:
        order, turn = self._order_for(trial), followed.turn
        if order.action in ("stop", "kill"):
            followed.must_stop = True
            if order.action == "kill" or trial.status != Trial.RUNNING:
                self._controller.stop_trial(trial)
            if order.action == "kill" and turn and turn.actor:
                ray.kill(turn.actor)
        elif turn and not turn.admission and trial.status == Trial.PENDING:
            if order.action == "train":
                turn.admission = order
                self._controller.give_actor(trial)
            elif order.action == "refuse":
                self._refuse(trial, order.refusal)

    def _refuse(self, trial: Trial, refusal: str) -> None:
        """Fails the trial, or the whole experiment if none of its trials has been accepted."""
        error = CodeError(f"rlweb refuses the trial {trial}. {refusal}")
        orders = [self._order_for(other) for other in self._followed]
        if self._has_accepted_any:
            self._controller.refuse(trial, error)
        elif all(order.action == "refuse" for order in orders):
            raise error

    def _advance(self, trial: Trial, followed: _Followed) -> None:
        """Ends the trial's turn once its actor has reported, and queues the next if it is due."""
        turn = followed.turn
        if turn and turn.admission and not (turn.is_over and self._has_reported(followed)):
            return
        if trial.is_finished():
            self.updates.send(TurnEnded(trial=trial.trial_id, ended=self._ending(trial, followed)))
            del self._followed[trial]
        elif turn and turn.admission:
            paused = Ended(state="stopped", reason="Tune paused the trial.")
            ended = _failure(turn.error) if turn.error else paused
            self.updates.send(TurnEnded(trial=trial.trial_id, ended=ended, goes_on=True))
            followed.turn = None
        elif turn is None and followed.wants_actor:
            followed.wants_actor, followed.turn = False, _Turn()
            followed.last_update = self.updates.send(self._request(trial, followed, followed.turn))

    def _has_reported(self, followed: _Followed) -> bool:
        turn = followed.turn
        if turn is None or turn.last_report is None:
            return True
        if not ray.wait([turn.last_report], timeout=0)[0]:
            return False
        try:
            followed.progress = ray.get(turn.last_report) or followed.progress
        except RayError:  # The actor has died, and the run goes on from what rlweb has stored.
            followed.progress = Progress()
        turn.last_report = None
        return True

    def _request(self, trial: Trial, followed: _Followed, turn: _Turn) -> TrialQueued:
        algorithm_class, built = search_space.algorithm_class_of(trial), None
        if algorithm_class:
            built = describe(tracking.as_object(algorithm_class, trial.config), algorithm_class)
        if trial.placement_group_factory not in followed.demands:
            followed.demands[trial.placement_group_factory] = _demand_of(trial)
        is_new = trial.latest_checkpoint_result is not followed.restored
        followed.restored = trial.latest_checkpoint_result
        source = self._source_of(trial) if is_new else None
        if source:  # The episodes in its windows were played with other weights.
            followed.progress = replace(followed.progress, windows={})
        return TrialQueued(
            trial=trial.trial_id,
            name=str(trial)[:120],
            has_own_name=bool(trial.custom_trial_name),
            token=turn.token,
            built=built.model_dump() if built else None,
            demand=followed.demands[trial.placement_group_factory].to_data(),
            values=search_space.values_of_trial(trial, self._searched),
            copied_from=source.trial_id if source else "",
        )

    def _source_of(self, trial: Trial) -> Trial | None:
        """Returns the other trial whose checkpoint this one is to restore, if any."""
        folder = trial.checkpoint and PurePath(trial.checkpoint.path).parent.name
        others = (other for other in self._controller.get_trials() if other is not trial)
        return next((other for other in others if folder and other.relative_logdir == folder), None)

    def started(self, trial: Trial, actor: ActorHandle) -> None:
        followed = self._followed[trial]
        turn = followed.turn
        assert turn
        assert turn.admission
        turn.actor, counts = actor, turn.admission
        progress = replace(
            followed.progress, env_steps=counts.env_steps, wall_time=counts.wall_time
        )
        values = search_space.values_of_trial(trial, self._searched)
        told = trial_actor.Turn(turn.token, counts.process, counts.iteration, progress, values)
        actor.__ray_call__.remote(trial_actor.begin_turn, told)
        self.updates.send(TrialStarted(trial=trial.trial_id))

    def has_result(self, trial: Trial, result: dict[str, Any]) -> None:
        if self._followed[trial].must_stop:
            result["done"] = True
        metric = self._settings.metric
        if metric and isinstance(value := unflattened_lookup(metric, result, default=None), Real):
            score = float(value) if math.isfinite(value) else None
            self.updates.send(TrialScored(trial=trial.trial_id, score=score))

    def failed(self, trial: Trial, error: BaseException) -> None:
        if (followed := self._followed.get(trial)) and followed.turn:
            followed.turn.error = followed.turn.error or error

    def loses_actor(self, trial: Trial) -> None:
        turn = self._followed[trial].turn
        assert turn
        turn.is_over = True
        if turn.actor:
            turn.last_report = turn.actor.__ray_call__.remote(trial_actor.end_turn)

    def is_cut_short(self, trial: Trial) -> None:
        if trial in self._followed:
            self._followed[trial].is_cut_short = True

    def wait_for_actors(self) -> None:
        deadline = time.monotonic() + _LAST_WAIT_S
        for trial, followed in self._followed.items():
            while not self._has_reported(followed) and time.monotonic() < deadline:
                self._obey(trial, followed)
                time.sleep(0.05)

    def close(self, error: BaseException | None) -> None:
        """Ends each run that is left, and waits until rlweb has stored that."""
        if self._updates is None:
            return
        for trial, followed in self._followed.items():
            followed.is_cut_short |= not trial.is_finished()
            ended = self._ending(trial, followed, error)
            self.updates.send(TurnEnded(trial=trial.trial_id, ended=ended))
        is_cut_short = any(followed.is_cut_short for followed in self._followed.values())
        self.updates.close("stopped" if is_cut_short else "finished")

    def _ending(
        self, trial: Trial, followed: _Followed, error: BaseException | None = None
    ) -> Ended:
        if followed.turn and followed.turn.error:
            return _failure(followed.turn.error)
        if followed.must_stop:
            return Ended(state="stopped", reason="Its Tune experiment was stopped.")
        if followed.is_cut_short:
            cause = f" {_failure(error).reason}" if isinstance(error, Exception) else ""
            return Ended(state="stopped", reason=f"Its Tune experiment was cut short.{cause}")
        if not trial.has_reported_at_least_once:
            return Ended(state="finished", reason="Tune ended the trial before it had a result.")
        for name, level in trial.stopping_criterion.items():
            value = unflattened_lookup(name, trial.last_result, default=None)
            if isinstance(value, Real) and value >= level:
                return Ended(
                    state="finished", reason=f"Tune ended the trial: {name} reached {level}."
                )
        return Ended(state="finished", reason="Tune has ended the trial.")


def _failure(error: BaseException) -> Ended:
    return failures.explain(error).model_copy(update={"may_retry": False})


def _name_of(part: object) -> str:
    return part if isinstance(part, str) else type(part).__name__ if part else ""


def _demand_of(trial: Trial) -> Demand:
    """Returns the trial's placement group, with RLlib's roles where RLlib made it."""
    group, algorithm_class = trial.placement_group_factory, search_space.algorithm_class_of(trial)
    if algorithm_class and algorithm_class.default_resource_request(trial.config) == group:
        return demand_of_config(tracking.as_object(algorithm_class, trial.config), algorithm_class)
    first = 1 if group.head_bundle_is_empty else 0
    bundles = (
        Bundle(f"actor {number}" if number else "main process", resources)
        for number, resources in enumerate(group.bundles, first)
    )
    return Demand(tuple(bundles), group.strategy)
