"""TQC is checked, trains, resumes and learns."""

import json
from fnmatch import fnmatchcase

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box

from tests.installation import ROOT
from tests.job.test_resuming import outcomes_of, whole
from tests.settings_in_use.cases import CASES, SEVERAL, case_of, small
from tests.settings_in_use.observing import in_one_process, observe
from tests.settings_in_use.test_training import REFUSED, fork_errors
from trainer.conversion import dumps
from trainer.envs import registry
from trainer.spec import yaml_io
from trainer.spec.fields.catalog import PER_MODULE, settings_of
from trainer.spec.paths import changed
from trainer.spec.validation.checking import check
from trainer.spec.validation.metrics import can_log

DROPPED = "training.top_quantiles_to_drop_per_net"
OWN_SETTINGS = {"training.n_critics": 3, "training.n_quantiles": 5, DROPPED: 1}


def tqc(*changes):
    return small("SAC", *changes) | {"algorithm": "TQC"}


@pytest.fixture(scope="module")
def train():
    outcomes = {}

    def trained(data, parent=None):
        key = json.dumps([data, parent], sort_keys=True)
        if key not in outcomes:
            checkpoint = parent and trained(parent).checkpoint
            with in_one_process():
                outcomes[key] = observe(check(data).valid_spec().to_data(), checkpoint)
        return outcomes[key]

    return trained


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"environment.env": "CartPole-v1"}, "algorithm"),
        ({"training.n_critics": 0}, "training.n_critics"),
        ({"training.n_quantiles": 2}, DROPPED),
        ({"training.lr": 0.1}, "training.lr"),
        (SEVERAL | {PER_MODULE: {"steady": {"top_quantiles_to_drop_per_net": 25}}}, PER_MODULE),
    ],
)
def test_what_rllib_would_fail_on_is_refused_at_its_field(changes, path):
    assert path in check(tqc(changes)).problems.errors


def test_a_dump_is_told_from_one_of_sac_by_its_keys():
    for keys, name in (({}, "SAC"), ({"n_quantiles": 9}, "TQC")):
        dump = json.dumps({"env": "Pendulum-v1", "target_entropy": "auto"} | keys)
        assert dumps.read(dump.encode(), "trial", []).spec["algorithm"] == name


def test_it_trains_and_any_metric_that_it_logs_may_be_a_stop_condition(train):
    outcome, checked = train(tqc()), check(tqc())
    assert outcome.weights != outcome.first_weights
    assert [n for n in outcome.metrics if not can_log(n, checked.spec, checked.agents)] == []


def test_a_fork_starts_from_its_weights_and_keeps_its_critics(train):
    parent, fork = train(tqc()), train(tqc({DROPPED: 10}), tqc())
    assert fork.first_weights == parent.weights
    assert fork.weights != train(tqc(), tqc()).weights
    for path in ("training.n_critics", "training.n_quantiles"):
        assert path in fork_errors(tqc({path: 5}), tqc())


@pytest.mark.full
@pytest.mark.parametrize(
    "path",
    [
        path
        for path, setting in settings_of("TQC").items()
        if path in (*CASES, *OWN_SETTINGS) and not setting.ignored
    ],
)
def test_each_setting_on_offer_changes_a_run_or_is_refused(train, path):
    value, needs = (OWN_SETTINGS[path], {}) if path in OWN_SETTINGS else case_of("TQC", path)
    edited = tqc(needs, {path: value})
    needs_discrete_actions = needs.get("environment.env", "Pendulum-v1") != "Pendulum-v1"
    if needs_discrete_actions or any(fnmatchcase(path, pattern) for pattern in REFUSED["SAC"]):
        assert check(edited).problems.errors
    else:
        assert train(edited) != train(tqc(needs))


@pytest.mark.ray
def test_it_resumes_with_its_weights_and_its_alpha(tmp_path):
    first, then = (
        check(tqc({"stop.iterations": count})).valid_spec().to_data() for count in (2, 3)
    )
    outcome = whole(outcomes_of(tmp_path, {"TQC": {"spec": first, "then": then}})["TQC"])
    before, after = outcome["first"], outcome["then"]
    assert before["at_last"]["curr_log_alpha"] != before["at_first"]["curr_log_alpha"]
    assert after["at_first"] == before["at_last"]
    assert [row["iteration"] for row in after["rows"]] == [3]


class Slider(gymnasium.Env):
    """A point to be steered to 0. A step pays for where it began, so a critic must look ahead."""

    observation_space, action_space = Box(-5, 5, (1,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.choice([-1.0, 1.0]), 0
        return np.array([self.position], np.float32), {}

    def step(self, action):
        reward = -abs(self.position)
        self.position += 0.4 * float(action[0])
        self.steps += 1
        return np.array([self.position], np.float32), reward, False, self.steps == 10, {}


@pytest.mark.full
def test_it_learns(monkeypatch):
    """The best return is -1.8, and random actions return about -10."""
    monkeypatch.setitem(gymnasium.registry, "Slider-v0", EnvSpec("Slider-v0", Slider))
    monkeypatch.setattr(registry, "known_ids", registry.known_ids.__wrapped__)  # It is cached.
    preset = yaml_io.read((ROOT / "examples/sac-pendulum.yaml").read_text())
    changes = {
        "algorithm": "TQC",
        "training.gamma": 0.8,
        "training.num_steps_sampled_before_learning_starts": 200,
        "reporting.min_sample_timesteps_per_iteration": 200,
    }
    data = check(changed(preset, changes)).valid_spec().to_data()
    data = changed(data, {"environment.env": "Slider-v0"})
    with in_one_process():
        outcome = observe(data, iterations=3)
    assert outcome.metrics["return_mean"] > -4.5
