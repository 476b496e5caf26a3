"""A setting that is changed between two iterations is the one that the next iteration uses."""

import json
import random
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

from tests.algorithms import offline
from tests.algorithms.test_dreamerv3 import dreamer
from tests.installation import with_own_ray
from tests.job.changing import (
    NEW_RATES,
    USED_BY_SAC,
    built,
    change,
    epsilons,
    of_learners,
    rates_around_a_change,
    rates_of_next_iteration,
)
from tests.job.continuing import content_of
from tests.settings_in_use.cases import EVALUATED, SEVERAL, small
from tests.settings_in_use.observing import _weights, in_one_process
from trainer.algorithms import OFFERED
from trainer.report.events import FastPath
from trainer.spec.changeable import DURATION, EPSILON, INTERVAL, SHARED, changeable_in
from trainer.spec.fields.catalog import PER_MODULE
from trainer.spec.paths import changed

FULL = pytest.mark.full
LR = "training.lr"
FALLING = [[0, 0.03], [100_000, 0.001]]


@pytest.fixture
def no_ray():
    with in_one_process():
        yield


def scheduled(algorithm, *, fast_path, learners=0):
    rates = {f"training.{name}": FALLING for name in NEW_RATES[algorithm]}
    return small(algorithm, rates, {"fast_path": fast_path, "learners.num_learners": learners})


def on_ray(case, *specs):
    return with_own_ray(["-m", "tests.job.changing"], case, *map(json.dumps, specs))


def assert_new_rates_are_used(algorithm, found):
    wanted = USED_BY_SAC if algorithm == "SAC" else {"default_optimizer": [0.002]}
    assert not any(found["refusals"])
    for learner in found["before"]:
        assert all(rate > 0.02 for rates in learner["default_policy"].values() for rate in rates)
    for learners in found["after"]:
        assert learners == [{"default_policy": wanted}] * len(found["before"])


@pytest.mark.parametrize("fast_path", [True, pytest.param(False, marks=FULL)])
@pytest.mark.parametrize("algorithm", NEW_RATES)
def test_a_rate_replaces_a_schedule_from_the_next_update(no_ray, algorithm, fast_path):
    found = rates_around_a_change(scheduled(algorithm, fast_path=fast_path))
    assert_new_rates_are_used(algorithm, found)


REMOTE = [(algorithm, 1, fast_path) for algorithm in NEW_RATES for fast_path in (True, False)]


@FULL
@pytest.mark.ray
@pytest.mark.parametrize(
    "cases", [REMOTE[:1], [*REMOTE[1:], ("PPO", 2, True)]], ids=["one", "others"]
)
def test_a_remote_learner_takes_a_new_rate(cases):
    specs = [scheduled(name, fast_path=fast, learners=count) for name, count, fast in cases]
    for (algorithm, learners, _), found in zip(cases, on_ray("rates", *specs), strict=True):
        assert len(found["before"]) == learners
        assert_new_rates_are_used(algorithm, found)


@FULL
@pytest.mark.ray
def test_a_runner_that_restarts_gets_the_new_epsilon():
    remote = {"env_runners.num_env_runners": 1, EPSILON: 1}
    (found,) = on_ray("restarts", small("DQN", remote))
    assert found == {"noticed": [0.25, 0.25], "unnoticed": [0.25, 0.25]}


@pytest.mark.parametrize("algorithm", ["PPO", pytest.param("SAC", marks=FULL)])
def test_the_weights_stand_still_at_a_rate_of_zero_and_move_again_after_it(no_ray, algorithm):
    paths = [f"training.{name}" for name in NEW_RATES[algorithm]]
    with built(small(algorithm)) as actor:
        events = actor.train()
        for path in paths:
            answer = change(actor, path, [[0, 0], [1, 0]])
        assert (answer.iteration, answer.env_steps) == (2, events[-1].env_steps)
        assert answer.config["training"][path.partition(".")[2]] == [[0, 0], [1, 0]]
        before, later = _weights(actor.algorithm), actor.train()
        assert _weights(actor.algorithm) == before
        change(actor, paths[0], 0.01)
        later += actor.train()
        assert _weights(actor.algorithm) != before
        assert not [event for event in later if isinstance(event, FastPath)]


def test_a_new_schedule_counts_from_the_start_of_the_run(no_ray):
    with built(small("PPO")) as actor:
        assert actor.train()[-1].env_steps == 16
        change(actor, LR, [[0, 0.1], [64, 0.02]])
        used = [rates_of_next_iteration(actor)[0]["default_policy"] for _ in range(2)]
    assert [rates["default_optimizer"] for rates in used] == [
        pytest.approx([0.08]),
        pytest.approx([0.06]),
    ]


def test_a_sources_infinite_clip_comes_as_text_and_is_a_number_in_the_loss(no_ray):
    with built(small("PPO")) as actor:
        answer = change(actor, "training.vf_clip_param", "inf")
        metrics = actor.train()[-1].metrics
    loss = "learners/default_policy/vf_loss"
    assert metrics[loss] == pytest.approx(metrics[f"{loss}_unclipped"])
    assert answer.config["training"]["vf_clip_param"] == "inf"


def test_a_module_keeps_its_own_rate_until_that_is_changed_or_taken_away(no_ray):
    def rates():
        (used,) = rates_of_next_iteration(actor)
        return [*used["steady"]["default_optimizer"], *used["sprinter"]["default_optimizer"]]

    with built(small("PPO", SEVERAL, {PER_MODULE: {"steady": {"lr": 0.01}}})) as actor:
        assert rates() == [0.01, 0.03]
        change(actor, LR, 0.002)
        assert rates() == [0.01, 0.002]
        change(actor, LR, 0.004, "steady")
        change(actor, LR, 0.005, "sprinter")
        assert rates() == [0.004, 0.005]
        answer = change(actor, LR, SHARED, "steady")
        assert rates() == [0.002, 0.005]
        change(actor, LR, 0.001)
        assert rates() == [0.001, 0.005]
    assert answer.config["rl_module"][PER_MODULE.partition(".")[2]]["sprinter"] == {"lr": 0.005}


def test_a_module_with_another_value_of_its_own_follows_the_shared_entropy(no_ray):
    with built(small("PPO", SEVERAL, {PER_MODULE: {"steady": {"lr": 0.01}}})) as actor:
        actor.train()
        change(actor, "training.entropy_coeff", 0.5)
        change(actor, "training.entropy_coeff", 0.25, "sprinter")
        metrics = actor.train()[-1].metrics
    used = [metrics[f"learners/{module}/curr_entropy_coeff"] for module in ("steady", "sprinter")]
    assert used == [0.5, 0.25]


def test_a_job_that_goes_back_to_an_earlier_checkpoint_has_the_new_rate(no_ray):
    data = small("PPO", {LR: FALLING})
    with built(data) as actor:
        actor.train()
        earlier = content_of(actor.save())
    with built(changed(data, {LR: 0.002}), earlier) as actor:
        change(actor, LR, 0.001)
        assert rates_of_next_iteration(actor) == [
            {"default_policy": {"default_optimizer": [0.001]}}
        ]


OTHER_VALUES = {
    "entropy_coeff": [[0, 0.5], [50, 2]],
    "target_entropy": 5,
    "entropy_scale": 3,
    "vf_loss_coeff": 0,
    "clip_param": 0.001,
    "vf_clip_param": 0.001,
    "vtrace_clip_rho_threshold": 0.1,
    "vtrace_clip_pg_rho_threshold": 0.1,
    "epsilon": 0,
}
QUICK = {"PPO": ("entropy_coeff", "grad_clip")}


def small_run_of(algorithm):
    if algorithm == "DreamerV3":
        return dreamer()
    if algorithm == "IQL":
        return offline.small(algorithm, {"offline_data.input_": "recorded", offline.UPDATES: 1})
    if algorithm == "TQC":
        return small("SAC", {"algorithm": "TQC"})
    return small(algorithm, {"training.vf_clip_param": 1e9})


def every_training_setting():
    # CQL reads its data only through Ray Data. It has SAC's optimizers and entropy target.
    for algorithm in (name for name in OFFERED if name != "CQL"):
        for setting in changeable_in(algorithm).values():
            for fast_path in (True, False) if setting.section == "training" else ():
                is_quick = fast_path and setting.name in QUICK.get(algorithm, ())
                yield pytest.param(
                    algorithm, setting.path, fast_path, marks=() if is_quick else FULL
                )


def weights_after(data, path=None, value=None, *, at=None):
    """Trains for three iterations, of which the one at index `at` is the first with the value."""
    with built(data) as actor:
        if (buffer := actor.algorithm.local_replay_buffer) is not None:
            buffer.rng = np.random.default_rng(0)
        for index in range(3):
            if index == at:
                assert change(actor, path, value).refusal == ""
            actor.train()
        return _weights(actor.algorithm)


UNCHANGED = {}


@pytest.mark.parametrize(("algorithm", "path", "fast_path"), list(every_training_setting()))
def test_a_changed_setting_trains_as_if_launched_with_it_and_counts_in_mid_run(
    no_ray, algorithm, path, fast_path
):
    data, name = small_run_of(algorithm) | {"fast_path": fast_path}, path.partition(".")[2]
    value = OTHER_VALUES.get(name, 1e-6 if "grad_clip" in name else [[0, 0.2], [200, 0.1]])
    if (algorithm, fast_path) not in UNCHANGED:
        UNCHANGED[algorithm, fast_path] = weights_after(data)
    assert weights_after(data, path, value, at=0) == weights_after(changed(data, {path: value}))
    assert weights_after(data, path, value, at=1) != UNCHANGED[algorithm, fast_path]


def test_epsilon_reaches_the_evaluation_runner_even_one_that_is_built_later(no_ray):
    with built(small("DQN")) as actor:
        actor.train()
        change(actor, EPSILON, 0.5)
        change(actor, INTERVAL, 1)
        change(actor, DURATION, 1)
        actor.train()
        assert epsilons(actor) == [0.5, 0.5]
        change(actor, EPSILON, [[0, 0.25], [1, 0.125]])
        actor.train()
        assert epsilons(actor) == [0.125, 0.25]  # DQN does not explore as it evaluates.


def evaluated_in_next(actor, iterations):
    """Returns the number of evaluation episodes that each iteration reports."""
    counts = []
    for _ in range(iterations):
        events = actor.train()
        played = [episode for event in events for episode in getattr(event, "episodes", ())]
        counts.append(sum(episode.evaluation for episode in played))
        assert ("evaluation_return_mean" in events[-1].metrics) == bool(counts[-1])
    return counts


def test_evaluation_changes_its_interval_and_its_duration_and_is_switched_off(no_ray):
    with built(small("PPO", EVALUATED)) as actor:
        assert evaluated_in_next(actor, 2) == [2, 2]
        change(actor, INTERVAL, 2)
        change(actor, DURATION, 3)
        assert evaluated_in_next(actor, 4) == [0, 3, 0, 3]
        change(actor, INTERVAL, None)
        assert evaluated_in_next(actor, 2) == [0, 0]


@pytest.mark.parametrize(
    "several", [{}, pytest.param(SEVERAL, marks=FULL)], ids=["one agent", "several"]
)
def test_evaluation_is_switched_on_with_a_runner_of_its_own_and_the_run_resumes(no_ray, several):
    def random_states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    data = small("PPO", several, {"observations.normalize": True})
    with built(data) as actor:
        assert evaluated_in_next(actor, 1) == [0]
        steps, states = actor.results.env_steps, random_states()
        assert change(actor, INTERVAL, 1).refusal == ""
        assert random_states() == states
        change(actor, DURATION, 2)
        assert evaluated_in_next(actor, 2) == [2, 2]
        assert actor.results.env_steps == 3 * steps
        saved = content_of(actor.save())
    with built(changed(data, EVALUATED), saved) as actor:
        assert evaluated_in_next(actor, 1) == [2]


class TwoOptimizers(PPOTorchLearner):
    def configure_optimizers_for_module(self, module_id, config=None):
        module = self.module[module_id]
        for name, part, rate in (("pi", module.pi, config.lr), ("vf", module.vf, 0.5)):
            parameters = list(part.parameters())
            self.register_optimizer(
                module_id=module_id,
                optimizer_name=name,
                optimizer=torch.optim.SGD(parameters),
                params=parameters,
                lr_or_lr_schedule=rate,
            )

    def compute_loss_for_module(self, **arguments):
        return super().compute_loss_for_module(**arguments)


class FixedRate(PPOTorchLearner):
    def configure_optimizers_for_module(self, module_id, config=None):
        parameters = list(self.module[module_id].parameters())
        optimizer = torch.optim.SGD(parameters, lr=config.lr)
        self.register_optimizer(module_id=module_id, optimizer=optimizer, params=parameters)


@contextmanager
def built_with(learner):
    with (
        mock.patch.object(PPOConfig, "get_default_learner_class", return_value=learner),
        built(small("PPO")) as actor,
    ):
        yield actor


def test_a_learner_of_ones_own_is_changed_where_it_takes_the_setting_and_the_rest_is_said(no_ray):
    with built_with(TwoOptimizers) as actor:
        assert "vf of default_policy" in change(actor, LR, 0.002).note
        assert rates_of_next_iteration(actor) == [{"default_policy": {"pi": [0.002], "vf": [0.5]}}]
        assert "your own" in change(actor, "training.clip_param", 0.1).note
        assert change(actor, "training.grad_clip", 1).note == ""


def test_a_rate_that_no_optimizer_would_take_is_refused_and_nothing_changes(no_ray):
    with built_with(FixedRate) as actor:
        assert "lr_or_lr_schedule=config.lr" in change(actor, LR, 0.002).refusal
        held = of_learners(actor, lambda learner: learner.config.lr)
        assert [actor.algorithm.config.lr, *held] == [0.03, 0.03]
