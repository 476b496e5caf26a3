"""A sleep lasts at least as long as it was asked to, and the shares add up to 1.

So a second that is given to the wrong activity is missing from the right one, on any machine.
"""

import gc
import subprocess
import sys
import time
import weakref
from types import SimpleNamespace

import gymnasium
import pytest
from ray.rllib.algorithms.bc import BCConfig

from rlweb.usage import timers
from rlweb.usage.settings import Settings
from rlweb.usage.shares import split_of
from tests.builders import iteration, report, spec, stored_run
from tests.fast import pairs
from tests.fast.test_algorithms import CONFIGS, no_ray  # noqa: F401
from tests.usage import sleepers
from trainer.diagnostics.usage import activities, meter, processes
from trainer.diagnostics.usage.stopwatches import Stopwatch
from trainer.fast.replay import learners
from trainer.fast.reporting import FastPathOfRun
from trainer.report.numbers import flatten_numbers

pytestmark = pairs.needs_its_ray


@pytest.fixture(autouse=True)
def _a_reading_after_each_iteration(monkeypatch):
    monkeypatch.setattr(meter, "_LONGEST_GAP_S", 0)


def measured(algorithm, iterations=2, *, fast=True, between=lambda: None):
    """Returns the last event, and RLlib's results. The fast path must keep all its parts."""
    fast_path, usage_meter, results = (
        FastPathOfRun(algorithm, is_wanted=fast),
        meter.UsageMeter(),
        [],
    )
    fast_path.news()
    for number in range(iterations):
        if number:
            between()
        with usage_meter.iteration(algorithm):
            results.append(algorithm.train())
    assert fast_path.news() == []
    algorithm.stop()
    (usage,) = usage_meter.news()
    return usage, results


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(
    "case", [{}, {"agents": True}, {"evaluates": True}, {"name": "DQN"}], ids=str
)
def test_each_activity_has_at_least_the_time_that_was_slept_in_it(tmp_path, case, fast):
    usage, _ = measured(sleepers.config_of(tmp_path / "notes", **case).build_algo(), fast=fast)
    (main,), slept = usage.actors, sleepers.slept(tmp_path / "notes")
    assert slept.keys() >= {"stepping", "inference", "learning"}
    assert sum(main.spent.values()) <= main.seconds
    for activity, seconds in slept.items():
        assert split_of(usage).shares[activity] * main.seconds >= seconds, activity
    assert (main.spent.get("replay", 0) > 0) == (case.get("name") == "DQN")
    assert ("evaluation" in slept) == (main.spent["evaluation"] > 0) == ("evaluates" in case)


def test_the_learner_thread_of_appo_is_timed_beside_sampling(tmp_path):
    sys.setswitchinterval(0.005)
    algorithm = sleepers.config_of(tmp_path / "notes", "APPO").build_algo()
    usage, _ = measured(algorithm, 8)
    split, seconds = split_of(usage), usage.actors[0].seconds
    slept = sleepers.slept(tmp_path / "notes")
    assert split.runners["stepping"] * seconds >= slept["stepping"] > 0
    assert split.learners["learning"] * seconds >= sleepers.UPDATE_S * 0.99
    assert (split.runners["learning"], split.learners["stepping"]) == (0, 0)


def test_a_scripts_own_evaluation_and_pause_are_not_sampling(tmp_path):
    algorithm = (
        sleepers.config_of(tmp_path / "notes").evaluation(evaluation_duration=1).build_algo()
    )

    def between():
        algorithm.evaluate()  # With no evaluation runner, this uses the one that trains.
        time.sleep(0.05)

    (main,) = measured(algorithm, between=between)[0].actors
    assert main.spent["between"] >= 0.05
    assert main.spent["evaluation"] >= sleepers.STEP_S * 8
    assert sum(main.spent.values()) <= main.seconds


def test_offline_training_waits_while_its_data_is_read():
    env = gymnasium.make("CartPole-v1")
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    config = BCConfig().environment("CartPole-v1", **spaces).offline_data(input_="recorded.parquet")
    config.offline_data(input_read_episodes=True, dataset_num_iters_per_learner=1)
    config.training(train_batch_size_per_learner=8).rl_module(model_config={"fcnet_hiddens": [8]})
    algorithm = config.build_algo()
    learner = algorithm.learner_group._learner
    batches = learner._create_iterator_if_necessary
    learner._create_iterator_if_necessary = lambda **given: time.sleep(0.05) or batches(**given)
    (main,) = measured(algorithm, fast=False)[0].actors
    assert main.spent["waiting"] >= 0.1
    assert main.spent["learning"] > 0


def test_the_fast_loop_keeps_its_own_learner_and_its_time_is_kept_once_it_gives_way(tmp_path):
    algorithm = sleepers.config_of(tmp_path / "notes", "DQN").build_algo()
    FastPathOfRun(algorithm, is_wanted=True)
    usage_meter = meter.UsageMeter()
    for number in range(2):
        with usage_meter.iteration(algorithm):
            algorithm.train()
        if not number:
            assert type(learners.of(algorithm)) is learners.LocalLearner
            assert algorithm.local_replay_buffer.episodes  # RLlib's own buffer takes over.
    (main,) = usage_meter.news()[0].actors
    assert main.spent["learning"] >= sleepers.slept(tmp_path / "notes")["learning"]
    assert sum(main.spent.values()) <= main.seconds


def test_a_runner_is_timed_once_whichever_comes_first_the_fast_path_or_the_meter(tmp_path):
    algorithm = sleepers.config_of(tmp_path / "notes").build_algo()
    activities.of_runner(algorithm.env_runner)
    (main,) = measured(algorithm, 1)[0].actors
    assert "_sample" in vars(algorithm.env_runner)
    assert main.spent["stepping"] >= sleepers.slept(tmp_path / "notes")["stepping"]
    assert sum(main.spent.values()) <= main.seconds


@pytest.mark.parametrize("name", ["ppo, two agents", "dqn"])
def test_measuring_changes_no_seeded_result(name):
    def weights(*, measures):
        algorithm = CONFIGS[name]().build_algo()
        if algorithm.local_replay_buffer is not None:
            algorithm.local_replay_buffer.rng = pairs.np.random.default_rng(0)
        if measures:
            measured(algorithm)
        else:
            FastPathOfRun(algorithm, is_wanted=True)
            algorithm.train(), algorithm.train()
        return algorithm.learner_group.get_weights()

    pairs.assert_alike(weights(measures=True), weights(measures=False), tolerance=0)


def test_the_meter_does_not_keep_an_algorithm_alive():
    algorithm, usage_meter = CONFIGS["ppo"]().build_algo(), meter.UsageMeter()
    with usage_meter.iteration(algorithm):
        algorithm.train()
    reference = weakref.ref(algorithm)
    del algorithm
    gc.collect()
    assert reference() is None


def test_training_goes_on_if_it_cannot_be_measured():
    usage_meter, trained = meter.UsageMeter(), []
    for number in range(2):
        with usage_meter.iteration(SimpleNamespace()):
            trained.append(number)
    assert (trained, usage_meter.news()) == ([0, 1], [])


def test_an_actor_that_does_not_answer_is_neither_waited_for_nor_asked_again(monkeypatch):
    asked, timeouts = [], []
    call = SimpleNamespace(remote=lambda *_: asked.append(object()) or asked[-1])

    def wait(references, *, timeout, **_):
        timeouts.append(timeout)
        return [], references

    monkeypatch.setattr("ray.wait", wait)
    algorithm = CONFIGS["ppo"]().build_algo()
    usage_meter = meter.UsageMeter(server=SimpleNamespace(__ray_call__=call))
    for _ in range(3):
        with usage_meter.iteration(algorithm):
            algorithm.train()
    assert (len(asked), set(timeouts)) == (1, {0})
    assert [actor.cpus is None for actor in usage_meter.news()[0].actors] == [False, True]


def test_an_actors_totals_go_on_over_a_restart():
    totals = meter.ActorTotals()
    for pid, clock, stepping, cpu in [(1, 10, 1, 5), (1, 14, 3, 6), (2, 0, 0, 2), (2, 4, 4, 5)]:
        spent = {"stepping": stepping}
        totals.add(processes.Reading("node", pid, clock, spent, cpu, 100 / pid, None, 0, clock / 4))
    used = totals.usage("env runner 1")
    assert (used.seconds, used.spent, used.restarts) == (8, {"stepping": 6}, 1)
    assert used.starved == 0.25
    assert (used.cpus, used.cpus_now, used.memory_mb, used.peak_memory_mb) == (0.5, 0.75, 50, 100)


def test_a_reading_includes_a_simulator_that_the_actor_has_started():
    work = (
        "import time\nheld = b'x' * 2**27\nwhile time.process_time() < 0.3: pass\nprint(); input()"
    )
    before = processes.read(None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", work], **pipes) as simulator:
        simulator.stdout.readline()
        during = processes.read(None)
        simulator.communicate(b"\n")
    assert during.memory_mb - before.memory_mb > 100
    assert during.cpu_seconds - before.cpu_seconds > 0.25
    assert processes.read(None).cpu_seconds - before.cpu_seconds > 0.25


def test_a_stopwatch_counts_a_call_within_another_once():
    stopwatch = Stopwatch()
    began = time.perf_counter()
    stopwatch.timing(stopwatch.timing(time.sleep))(0.02)
    assert 0.02 <= stopwatch.seconds <= time.perf_counter() - began


@pytest.mark.parametrize("name", ["PPO", "DQN"])
def test_the_estimate_finds_the_timers_that_rllib_logs(db, tmp_path, name):
    config = sleepers.config_of(tmp_path / "notes", name)
    _, results = measured(config.build_algo(), 3)
    run = stored_run(top=spec(name))
    for number, result in enumerate(results, start=1):
        report(run, iteration(number, dict(flatten_numbers(result | {"config": {}}))))
    shares = timers.estimate(run, Settings(run)).shares
    assert min(shares["stepping"], shares["inference"], shares["learning"]) > 0
    assert (shares["replay"] > 0) == (name == "DQN")
