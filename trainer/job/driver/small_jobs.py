"""Drives the jobs that do not train: checks, evaluations, replays, data sets and exports."""

from collections.abc import Iterator
from contextlib import contextmanager

import ray
from ray.actor import ActorHandle
from ray.exceptions import RayError

from trainer.diagnostics.probes.catalog import PROBES
from trainer.job.actors.data_set_recorder import DataSetRecorder
from trainer.job.actors.env_check import EnvCheckActor
from trainer.job.actors.player import Player
from trainer.job.actors.setup_test import SetupTestActor
from trainer.job.actors.source_reader import SourceReader
from trainer.job.driver.actor_calls import awaited, relay, setup
from trainer.job.driver.placement import StoppedEarly, placed
from trainer.report.calls import Assignment
from trainer.report.events import Ended
from trainer.report.job_kinds import DataSetOptions, PlayOptions, RecordingOptions
from trainer.report.shipper import Shipper

_PLAY_PATIENCE_S = 10


def check(assignment: Assignment, shipper: Shipper) -> Ended:
    with placed(EnvCheckActor, assignment, shipper) as placement:
        checker = placement.actor
        setup(checker, assignment, shipper)
        for stage in (checker.play, checker.act):
            shipper.send(awaited(stage.remote(), stop_on=shipper))
    return Ended(state="finished")


def read(assignment: Assignment, shipper: Shipper) -> Ended:
    with placed(SourceReader, assignment, shipper) as placement:
        found = awaited(placement.actor.read.remote(assignment), stop_on=shipper)
        # The environment may refuse, crash or hang on actions that the user's network never takes.
        try:
            figures = ray.get(placement.actor.play.remote(), timeout=_PLAY_PATIENCE_S)
        except RayError as error:
            print(f"The environment was not played at random. {error}")
            figures = []
        shipper.send(found.model_copy(update={"figures": figures}))
    return Ended(state="finished")


def probe(assignment: Assignment, shipper: Shipper) -> Ended:
    with placed(SetupTestActor, assignment, shipper) as placement:
        tester = placement.actor
        setup(tester, assignment, shipper)
        shipper.send(awaited(tester.prepare.remote(), stop_on=shipper))
        for name in PROBES:
            for result in awaited(tester.probe.remote(name), stop_on=shipper):
                shipper.send(result)
    return Ended(state="finished")


def evaluate(assignment: Assignment, shipper: Shipper) -> Ended:
    options = assignment.options_as(PlayOptions)
    with _loaded_player(assignment, shipper) as player:
        for seed in _seeds(options, shipper):
            played = player.evaluate.remote(seed, explore=options.explore)
            shipper.send(awaited(played, stop_on=shipper))
    return Ended(state="finished")


def replay(assignment: Assignment, shipper: Shipper) -> Ended:
    options = assignment.options_as(RecordingOptions)
    with _loaded_player(assignment, shipper) as player:
        for seed in _seeds(options, shipper):
            relay(player, Player.replay, shipper, seed=seed, explore=options.explore)
    return Ended(state="finished")


def record_data_set(assignment: Assignment, shipper: Shipper) -> Ended:
    with _loaded_player(assignment, shipper, DataSetRecorder) as recorder:
        for seed in _seeds(assignment.options_as(DataSetOptions), shipper):
            if not awaited(recorder.record.remote(seed), stop_on=shipper):
                break
        relay(recorder, DataSetRecorder.finish, shipper)
    return Ended(state="finished")


def export(assignment: Assignment, shipper: Shipper) -> Ended:
    with _loaded_player(assignment, shipper) as player:
        relay(player, Player.export, shipper)
    return Ended(state="finished")


@contextmanager
def _loaded_player(
    assignment: Assignment, shipper: Shipper, actor_class: type[Player] = Player
) -> Iterator[ActorHandle]:
    with placed(actor_class, assignment, shipper) as placement:
        player = placement.actor
        awaited(player.load.remote(setup(player, assignment, shipper)), stop_on=shipper)
        yield player


def _seeds(options: PlayOptions, shipper: Shipper) -> Iterator[int]:
    """Yields each episode's seed, and raises StoppedEarly once a stop has been asked for."""
    for seed in range(options.seed, options.seed + options.episodes):
        if shipper.stop_requested.is_set():
            raise StoppedEarly
        yield seed
