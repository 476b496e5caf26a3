"""Changes to an Algorithm that a script holds, and may restore or let go of."""

import weakref

import pytest
from ray.rllib.algorithms.dqn import DQNConfig

from tests.settings_in_use.observing import in_one_process
from trainer import ray_internals
from trainer.report.calls import Change
from trainer.report.events import Changed
from trainer.report.shipper import Shipper
from trainer.scripts import context, following, tracking


@pytest.fixture
def server(monkeypatch):
    """Stands in for rlweb: each job is owed its `changes`, and what jobs send is in `events`."""

    class Server(Shipper):
        changes, events = [], []

        def ask_for_run(self, *_):
            self._changes = self.changes

        def send(self, event):
            self.events.append(event)
            return 0

        def close(self):
            return True

    spec = {"diagnosis": {"random_baseline": False}}
    (variable,) = context.ScriptContext("", "", spec).as_variable().items()
    monkeypatch.setenv(*variable)
    monkeypatch.setattr(tracking, "Shipper", Server)
    with in_one_process():
        yield Server
        for follower in list(following.live):
            follower.end(None)


def tracked(**training):
    config = DQNConfig().environment("CartPole-v1").training(**training)
    config.rl_module(model_config={"fcnet_hiddens": [8], "head_fcnet_hiddens": [8]})
    config.reporting(min_sample_timesteps_per_iteration=1, min_time_s_per_iteration=0)
    algorithm = config.algo_class.__new__(config.algo_class)
    tracking.build(algorithm, config, algorithm.__init__)
    return algorithm


def train_with(server, algorithm, **values):
    """Trains for an iteration with these values, which the job must not refuse."""
    for number, (name, value) in enumerate(values.items()):
        server.changes.append(Change(id=number, path=f"training.{name}", module="", value=value))
    algorithm.train()
    refusals = [event.refusal for event in server.events if isinstance(event, Changed)]
    assert refusals == [""] * len(values)


def rate_of(algorithm):
    (answer,) = algorithm.learner_group.foreach_learner(ray_internals.optimizers)
    ((_, _, optimizer),) = answer.get()
    return optimizer.param_groups[0]["lr"]


def test_a_changed_run_ends_when_its_script_lets_go_of_the_algorithm(server):
    algorithm = tracked()
    train_with(server, algorithm, lr=0.002, epsilon=0.5)
    reference = weakref.ref(algorithm)
    del algorithm
    tracking.free_room()
    assert (reference(), server.events[-1].state) == (None, "finished")


def test_a_changed_rate_stays_when_the_script_restores_an_earlier_checkpoint(server, tmp_path):
    algorithm = tracked(lr=0.3)
    state, path = algorithm.get_state(), algorithm.save_to_path(tmp_path)
    train_with(server, algorithm, lr=0.002)
    algorithm.restore_from_path(path)
    assert rate_of(algorithm) == 0.002
    algorithm.set_state(state)
    assert rate_of(algorithm) == 0.002


def test_a_schedule_whose_steps_are_not_whole_is_replaced(server):
    falling = [(0, 0.3), (10_000 / 3, 0.1)]
    algorithm = tracked(lr=falling, epsilon=falling)
    train_with(server, algorithm, lr=0.002, epsilon=0.5)
    epsilon = algorithm.env_runner.module.epsilon_schedule.get_current_value()
    assert (rate_of(algorithm), epsilon) == (0.002, 0.5)
