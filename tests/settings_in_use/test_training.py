"""Settings against what the learner and the runners do with them, in a new run and in a fork."""

import json
from fnmatch import fnmatchcase

import pytest

from tests.settings_in_use.cases import (
    BATCH,
    CASES,
    COVERED,
    EVALUATED,
    PER_LEARNER,
    SEVERAL,
    case_of,
    small,
)
from tests.settings_in_use.observing import DATASETS, in_one_process, observe
from trainer.algorithms import ALGORITHMS
from trainer.job import wiring
from trainer.spec.fields.catalog import EVALUATION, MODEL, PER_MODULE, REPLAY_BUFFER, settings_of
from trainer.spec.paths import values_of
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import check
from trainer.spec.validation.forking import check_fork
from trainer.spec.validation.module_overrides import FOR_ANY_LEARNER
from trainer.spec.validation.sections import overridable

ONLINE = [name for name in COVERED if not ALGORITHMS[name].offline]
_NO_DATA_SET_HAS = ("*.conv_*", "*.policies_to_train", "*.bc_logstd_coeff")
REFUSED = {
    "APPO": ("*.explore",),
    "IMPALA": ("*.explore",),
    "SAC": ("*lstm*", "*.max_seq_len", "*.free_log_std"),
    "BC": _NO_DATA_SET_HAS,
    "MARWIL": _NO_DATA_SET_HAS,
}
"""Cases that the check refuses, since RLlib cannot train them."""


@pytest.fixture(scope="module")
def train():
    """Trains a spec, from the checkpoint of another if given. Each is trained once."""
    outcomes = {}

    def trained(data, parent=None):
        key = json.dumps([data, parent], sort_keys=True)
        if key not in outcomes:
            checkpoint = parent and trained(parent).checkpoint
            outcomes[key] = observe(check(data, DATASETS).valid_spec().to_data(), checkpoint)
        return outcomes[key]

    with in_one_process():
        yield trained


def cases(algorithms, is_wanted=lambda algorithm, setting: True):
    return [
        pytest.param(algorithm, path, id=f"{algorithm}-{setting.name}")
        for algorithm in algorithms
        for path, setting in settings_of(algorithm).items()
        if path in CASES and not setting.ignored and is_wanted(algorithm, setting)
    ]


def fork_errors(data, parent):
    fork, former = check(data, DATASETS), check(parent, DATASETS)
    check_fork(fork.valid_spec(), fork.agents, former.spec, former.agents, problems := Problems())
    return problems.errors


def shown_for(outcome, path):
    return values_of({"config": outcome.shown})[path]


@pytest.mark.full
@pytest.mark.parametrize("algorithm", COVERED)
def test_one_spec_gives_one_outcome_so_that_a_difference_is_a_settings_doing(train, algorithm):
    for needs in ({}, EVALUATED, *([SEVERAL] if algorithm in ONLINE else [])):
        data, again = small(algorithm, needs), small(algorithm, needs, {"name": "again"})
        assert train(data) == train(again)
        assert train(data, data) == train(again, data)


@pytest.mark.full
@pytest.mark.parametrize(("algorithm", "path"), cases(COVERED))
def test_a_setting_changes_a_run_and_changes_a_fork_or_is_refused_there(train, algorithm, path):
    value, needs = case_of(algorithm, path)
    plain, changed = small(algorithm, needs), small(algorithm, needs, {path: value})
    if any(fnmatchcase(path, pattern) for pattern in REFUSED.get(algorithm, ())):
        assert check(changed, DATASETS).problems.errors
        return
    assert train(changed) != train(plain)
    assert shown_for(train(changed), path) == value
    assert "no effect" not in str(check(changed, DATASETS).problems.warnings.get(path))
    if errors := fork_errors(changed, plain):
        assert path in errors
    else:
        assert train(changed, plain) != train(plain, plain)


@pytest.mark.full
@pytest.mark.parametrize(
    ("algorithm", "path"),
    cases(ONLINE, lambda algorithm, setting: setting.name in overridable(algorithm, PER_MODULE)),
)
def test_a_modules_own_setting_changes_its_training_or_is_refused(train, algorithm, path):
    (value, needs), name = case_of(algorithm, path), path.removeprefix("training.")
    changed = small(algorithm, needs, SEVERAL, {PER_MODULE: {"steady": {name: value}}})
    if name in (*FOR_ANY_LEARNER, *ALGORITHMS[algorithm].per_module):
        plain = small(algorithm, needs, SEVERAL)
        assert train(changed).weights["steady"] != train(plain).weights["steady"]
    else:
        assert name in check(changed).problems.errors[PER_MODULE][0]


@pytest.mark.full
@pytest.mark.parametrize(
    ("algorithm", "path"),
    cases(COVERED, lambda algorithm, setting: setting.name in overridable(algorithm, EVALUATION)),
)
def test_a_setting_for_evaluation_changes_its_episodes_or_is_said_not_to(train, algorithm, path):
    name, (value, _) = path.partition(".")[2], case_of(algorithm, path)
    value = True if (algorithm, name) == ("DQN", "explore") else value
    changed = small(algorithm, EVALUATED, {EVALUATION: {name: value}})
    is_idle = name in str(check(changed, DATASETS).problems.warnings.get(EVALUATION))
    assert (train(changed).episodes == train(small(algorithm, EVALUATED)).episodes) == is_idle


@pytest.mark.full
@pytest.mark.parametrize("algorithm", COVERED)
def test_the_numbers_and_switches_that_are_left_out_would_have_changed_nothing(
    train, algorithm, monkeypatch
):
    # Each of these fails RLlib's validation, or is left out because it does harm.
    spared = ("use_gae", "postprocess_inputs", "beta", "min_sample_timesteps_per_iteration")
    build = wiring.algorithm_config

    def with_all_left_out_changed(*arguments):
        config = build(*arguments)
        for setting in settings_of(algorithm).values():
            name, default = setting.path.rpartition(".")[2], setting.default
            if setting.ignored and isinstance(default, int | float) and name not in spared:
                other = not default if isinstance(default, bool) else default + 1
                if setting.path.startswith(MODEL):
                    config.rl_module(model_config=config.model_config | {name: other})
                elif "offline" not in setting.path:
                    vars(config)[name] = other
        return config.experimental(_validate_config=False)

    plain = train(small(algorithm))
    monkeypatch.setattr(wiring, "algorithm_config", with_all_left_out_changed)
    assert train(small(algorithm, {"name": "with all left out changed"})) == plain


def batch_of(outcome):
    return outcome.metrics["learners/default_policy/module_train_batch_size_mean"]


@pytest.mark.parametrize("algorithm", ["DQN", "SAC"])
@pytest.mark.parametrize("path", [BATCH, PER_LEARNER])
def test_a_replayed_batch_has_the_size_that_was_asked_for_in_a_fork_too(train, algorithm, path):
    parent = small(algorithm, {BATCH: None, path: 16})
    fork = train(small(algorithm, {BATCH: None, path: 32}), parent)
    assert (batch_of(train(parent)), batch_of(fork)) == (16, 32)
    assert (shown_for(fork, BATCH), shown_for(fork, PER_LEARNER)) == (32, 32)


def test_the_effective_config_has_the_batch_that_whole_fragments_make(train):
    data = small("IMPALA", {BATCH: 20, "reporting.min_sample_timesteps_per_iteration": 24})
    assert "24 steps, not 20" in check(data).problems.warnings[BATCH][0]
    outcome = train(data)
    sampled = outcome.metrics["num_env_steps_sampled_lifetime"]
    updates = outcome.metrics["learners/default_policy/weights_seq_no"]
    assert sampled / updates == shown_for(outcome, BATCH) == 24


@pytest.mark.parametrize("algorithm", ONLINE)
def test_just_the_modules_that_are_called_trained_learn_in_a_fork_too(train, algorithm):
    data = small(algorithm, SEVERAL, {"multi_agent.policies_to_train": ["steady"]})
    spec = check(data).spec
    kinds = {name: spec.module(name).kind for name in spec.modules}
    assert kinds == {"steady": "trained", "sprinter": "frozen"}
    for outcome in (train(data), train(data, small(algorithm, SEVERAL))):
        learnt = [name for name in kinds if outcome.weights[name] != outcome.first_weights[name]]
        assert learnt == ["steady"]


@pytest.mark.parametrize("buffer", ["EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer"])
def test_a_full_buffer_evicts_episodes_that_agents_joined_late(train, buffer):
    longer = {"reporting.min_sample_timesteps_per_iteration": 60, f"{REPLAY_BUFFER}.type": buffer}
    outcome = train(small("DQN", SEVERAL, longer, {f"{REPLAY_BUFFER}.capacity": 50}))
    assert outcome.metrics["replay_buffer/num_episodes_evicted_lifetime"] >= 2
