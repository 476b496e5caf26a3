"""Real Algorithms in this process: each logged item is found once, and nothing of RLlib's own."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rlweb.accounts.models import Token
from rlweb.accounts.services import issue_token
from rlweb.runs.models import Run
from tests.builders import default_project
from tests.media.callbacks import EachKind
from tests.settings_in_use.observing import in_one_process
from trainer import command
from trainer.fast.reporting import FastPathOfRun
from trainer.job.own_functions import EvaluationFunction, with_returned
from trainer.media.finding import MediaFinder
from trainer.reporter import reporter

FROM_RUNNERS = ("frame", "film", "note", "speeds", "wait")


class LoggingLearner(PPOTorchLearner):
    def compute_loss_for_module(self, *, module_id, batch, **others):
        self.metrics.log_value((module_id, "advantages"), batch["advantages"], reduce="item_series")
        return super().compute_loss_for_module(module_id=module_id, batch=batch, **others)


def small(config, env="CartPole-v1"):
    config.environment(env).env_runners(num_env_runners=0)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
    if isinstance(config, PPOConfig):
        config.training(train_batch_size_per_learner=40, minibatch_size=20, num_epochs=1)
    else:
        config.training(train_batch_size_per_learner=8, num_steps_sampled_before_learning_starts=5)
    return config.rl_module(model_config={"fcnet_hiddens": [8]})


@pytest.mark.parametrize("interval", [1, 2])
def test_a_scripts_offline_folder_has_each_item_once(
    interval, tmp_path, monkeypatch, live_server, admin, api
):
    monkeypatch.setenv("RLWEB_OFFLINE", str(tmp_path))
    config = small(PPOConfig()).callbacks([EachKind, reporter()])
    config.evaluation(evaluation_interval=interval, evaluation_duration=1)
    config.learners(learner_class=LoggingLearner)
    with in_one_process():
        algorithm = config.build_algo()
        for _ in range(3):
            algorithm.train()
        algorithm.set_state(algorithm.get_state())
        algorithm.evaluate()
        for _ in range(2):
            algorithm.train()
            algorithm.metrics.log_value("own loop", "late", reduce="item_series")
        algorithm.stop()
    default_project()
    token = issue_token(Token(user=admin, name="sync"))
    for _ in range(2):
        arguments = {"folder": tmp_path, "project": "", "json": True}
        assert command.sync(arguments, live_server.url, token) == 0

    route, iterations, urls = f"/api/v1/runs/{Run.objects.get().pk}/media", defaultdict(list), {}
    for item in api.get(route).json():
        iterations[item["name"]].append(item["iteration"])
        urls[item["name"], item["iteration"]] = item["url"]
    each, evaluated = [1, 2, 3, 4, 5], [1, 2, 3, 3, 4, 5] if interval == 1 else [2, 3, 4]
    assert iterations == {
        **{f"env_runners/{name}": each for name in FROM_RUNNERS},
        **{f"evaluation/env_runners/{name}": evaluated for name in FROM_RUNNERS},
        **dict.fromkeys(["summary", "marks", "added", "learners/default_policy/advantages"], each),
        "own loop": [4, 5],
    }
    for number in each:
        assert api.get(urls["summary", number]).getvalue() == b"after %d" % number
        assert api.get(urls["marks", number]).json()["values"] == [number]
    assert sum(api.get(urls["learners/default_policy/advantages", 1]).json()["counts"]) >= 40
    refused = [one["name"] for one in api.get(f"{route}/refusals").json()]
    assert refused == ["env_runners/odd", "evaluation/env_runners/odd"]


@pytest.mark.parametrize("is_fast", [True, False])
@pytest.mark.parametrize(
    ("kind", "env"),
    [(PPOConfig, "CartPole-v1"), (DQNConfig, "CartPole-v1"), (SACConfig, "Pendulum-v1")],
)
def test_only_the_users_items_are_found_with_and_without_the_fast_path(kind, env, is_fast):
    notes = []

    def log_a_note(*, metrics_logger, **_):
        notes.append(f"note {len(notes)}")
        metrics_logger.log_value("note", notes[-1], reduce="item_series")

    finder, found = MediaFinder(), []
    with in_one_process():
        algorithm = small(kind(), env).callbacks(on_sample_end=log_a_note).build_algo()
        (chosen,) = FastPathOfRun(algorithm, is_wanted=is_fast).news()
        for _ in range(2):
            found += finder.in_result(algorithm.train(), algorithm.metrics)
        algorithm.stop()
    assert ("sampling" in chosen.used) == is_fast
    assert {name for name, _ in found} == {"env_runners/note"}
    assert [content.data.decode() for _, content in found] == notes


def test_what_a_specs_evaluation_function_returns_is_found():
    def evaluate(algorithm, _):
        return {"score": 1.0, "games": {"best": f"after {algorithm.iteration}"}}, 1, 1

    function = EvaluationFunction(SimpleNamespace(load=lambda: evaluate, args={}))
    config = small(PPOConfig())
    config.evaluation(evaluation_interval=2, custom_evaluation_function=function)
    finder, found = MediaFinder(), []
    with in_one_process():
        algorithm = config.build_algo()
        for _ in range(3):
            result = with_returned(algorithm, algorithm.train())
            found.append(finder.in_result(result, algorithm.metrics))
        algorithm.stop()
    texts = [[(name, content.data) for name, content in items] for items in found]
    assert texts == [[], [("evaluation/games/best", b"after 1")], []]


def test_the_old_stacks_window_of_episodes_is_taken_once():
    frames = [np.full((4, 4, 3), level, np.uint8) for level in range(4)]
    finder, found = MediaFinder(), []
    for window in (frames[:2], frames[1:3], frames[1:3], frames[2:]):
        own = {"episode_reward": [1.0, 2.0], "episode_lengths": [3, 4]}
        result = {"env_runners": {"episode_media": {"last": window}, "hist_stats": own}}
        found += finder.in_result(result, None)
    assert [content.array[0, 0, 0] for _, content in found] == [0, 1, 2, 3]


def test_records_are_split_by_field():
    records = [{"speed": 1, "why": "fell"}, {"speed": 3, "why": "won"}]
    found = MediaFinder().in_result({"endings": records, "hostname": "x", "loss": 1.0}, None)
    assert [name for name, _ in found] == ["endings/speed", "endings/why", "endings/why"]
    assert found[0][1].values == [1, 3]


@pytest.mark.parametrize("window", [None, 3])
def test_what_waits_in_the_logger_is_taken_at_once_and_never_again(window):
    logger, finder = MetricsLogger(root=True), MediaFinder()

    def log(value):
        logger.log_value("tensors", torch.tensor([value] * 2), reduce="item_series", window=window)
        logger.log_value("ranks", value, reduce="percentiles", percentiles=[0, 100], window=window)
        logger.log_value("records", {"same": 1}, reduce="item_series", window=window)

    def taken_from(result):
        found = dict(pairs := finder.in_result(result, logger))
        assert len(found) == len(pairs)
        return found["tensors"].values, found["ranks"].percentiles, found["records/same"].values

    for value in (1, 2):
        result = logger.compile()
        log(value)
        assert finder.in_evaluation({}, logger) == []  # A callback may ask for one.
        assert taken_from(result) == ([value] * 2, [(0, value), (100, value)], [1])
    log(3)  # As in a training step.
    result = logger.compile()
    log(4)
    assert taken_from(result) == ([3, 3, 4, 4], [(0, 3), (100, 4)], [1, 1])
    assert finder.in_result({}, logger) == finder.in_result(logger.compile(), logger) == []


def test_a_runners_only_record_is_split_as_several_are():
    runner, logger = MetricsLogger(), MetricsLogger(root=True)
    runner.log_value("ending", {"speed": 2, "why": "fell"}, reduce="item_series")
    logger.aggregate([runner.reduce()], key="env_runners")
    found = dict(MediaFinder().in_result(logger.compile(), logger))
    assert found["env_runners/ending/speed"].values == [2]
    assert found["env_runners/ending/why"].data == b"fell"
