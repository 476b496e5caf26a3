"""A setting of another algorithm is offered for removal, and never taken for a typo."""

from itertools import permutations

import pytest

from tests.builders import spec
from trainer.algorithms import ALGORITHMS
from trainer.spec.fields.catalog import PER_MODULE, settings_of
from trainer.spec.paths import changed, spec_from
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import check
from trainer.spec.validation.sections import overridable, read_config

PAIRS = list(permutations(ALGORITHMS, 2))


def only_in(before, after):
    return [s for path, s in settings_of(before).items() if path not in settings_of(after)]


def problems_of(values, algorithm):
    read_config(spec_from(values).get("config", {}), algorithm, problems := Problems())
    return problems


@pytest.mark.parametrize(("before", "after"), PAIRS)
def test_the_only_fix_is_removal(before, after):
    for setting in only_in(before, after):
        problems = problems_of({setting.path: 1000}, after)
        assert problems.fixes == {setting.path: {setting.path: None}}
        assert "Did you mean" not in problems.errors[setting.path][0]


@pytest.mark.parametrize(
    ("before", "after"), [pair for pair in PAIRS if ALGORITHMS[pair[1]].several_agents]
)
def test_the_same_holds_among_one_modules_settings(before, after):
    for name in overridable(before, PER_MODULE).keys() - overridable(after, PER_MODULE).keys():
        problems = problems_of({PER_MODULE: {"a": {name: 1000, "grad_clip": 0.1}}}, after)
        assert problems.fixes == {PER_MODULE: {PER_MODULE: {"a": {"grad_clip": 0.1}}}}
        assert "Did you mean" not in problems.errors[PER_MODULE][0]


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("clip_parm", {"training.clip_param": 1000}),
        ("vf_clip_parm", {}),
        ("buffer_size", {}),
        ("prioritized_replay_beta", {}),
    ],
)
def test_a_typo_is_mended_only_if_what_it_means_is_the_algorithms_own(name, fix):
    path = f"training.{name}"
    assert problems_of({path: 1000}, "APPO").fixes[path] == {path: None} | fix


def test_the_fix_leaves_a_valid_spec():
    data = spec("APPO", training={"vf_clip_param": 1000})
    assert check(changed(data, check(data).problems.fixes["training.vf_clip_param"])).valid_spec()


def test_rest_says_whose_setting_it_is(api, two_cpus):
    data = spec("APPO", training={"vf_clip_param": 1000})
    for route in ("plan", "runs"):
        reply = api.post(f"/api/v1/{route}", data, content_type="application/json").json()
        assert reply["errors"] == {
            "training.vf_clip_param": ["APPO has no such setting. It is one of PPO's."]
        }
